package backends

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flyball-io/flyball/internal/engine/client"
)

// Noteworthy reports whether a write's error deserves an Event: it says more than that the cache was
// behind or that the process is stopping.
func Noteworthy(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() == nil && !errors.Is(err, client.ErrFenced) &&
		!apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && !apierrors.IsAlreadyExists(err)
}
