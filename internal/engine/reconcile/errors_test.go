package reconcile

import (
	"context"
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/client"
)

func TestErrors(t *testing.T) {
	pods, cause := corev1.Resource("pods"), errors.New("cause")
	terminating := apierrors.NewForbidden(pods, "p", cause)
	terminating.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause}}
	stopped, stop := context.WithCancel(t.Context())
	stop()

	type verdict struct{ outdated, terminating, interrupted, routine, noteworthy bool }
	for _, tt := range []struct {
		name string
		err  error
		want verdict
	}{
		{"none", nil, verdict{}},
		{"conflict", apierrors.NewConflict(pods, "p", cause), verdict{outdated: true, routine: true}},
		{"gone", apierrors.NewNotFound(pods, "p"), verdict{outdated: true, routine: true}},
		{"name taken", apierrors.NewAlreadyExists(pods, "p"), verdict{routine: true}},
		{"namespace terminating", terminating, verdict{terminating: true, routine: true}},
		{"claim lost", client.ErrFenced, verdict{interrupted: true, routine: true}},
		{"forbidden", apierrors.NewForbidden(pods, "p", cause), verdict{noteworthy: true}},
		{"a request's own timeout", context.DeadlineExceeded, verdict{noteworthy: true}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			err := tt.err
			if err != nil {
				err = fmt.Errorf("write: %w", err)
			}
			got := verdict{Outdated(err), NamespaceTerminating(err), Interrupted(t.Context(), err), Routine(err), Noteworthy(t.Context(), err)}
			if got != tt.want {
				t.Errorf("got %+v, want %+v", got, tt.want)
			}
			if !Interrupted(stopped, err) || Noteworthy(stopped, err) {
				t.Error("it counts after a stop")
			}
		})
	}
}
