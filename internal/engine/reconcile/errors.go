package reconcile

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flyball-io/flyball/internal/engine/client"
)

// Outdated reports whether the object has changed or gone since it was read.
func Outdated(err error) bool { return apierrors.IsConflict(err) || apierrors.IsNotFound(err) }

// NamespaceTerminating reports whether a create was refused because its namespace is being deleted.
func NamespaceTerminating(err error) bool {
	return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// Interrupted reports whether the sync has been called off, by a stop or by the loss of the claim.
// Its error then says nothing about the object.
func Interrupted(ctx context.Context, err error) bool {
	return ctx.Err() != nil || errors.Is(err, client.ErrFenced)
}

// Routine reports whether the error means only that the cache was behind, the namespace is on its way out, or
// the claim has run out.
func Routine(err error) bool {
	return Outdated(err) || apierrors.IsAlreadyExists(err) || NamespaceTerminating(err) || errors.Is(err, client.ErrFenced)
}

// Noteworthy reports whether a write has failed in a way that deserves an Event.
func Noteworthy(ctx context.Context, err error) bool {
	return err != nil && !Interrupted(ctx, err) && !Routine(err)
}
