package claim

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// awayFactor stretches the limit of Absent while the API server is away. A restart seldom mends that, but
// the server may have moved, and the kubeconfig may say where to.
const awayFactor = 5

// Absent returns an error once the process has held no Lease for longer than the limit, with the API server there.
func (p *Process) Absent(limit time.Duration) error {
	if p.Joined() == nil {
		return nil
	}
	absent := time.Since(*p.lastHeld.Load())
	away := p.lastAway.Load()
	if away != nil && time.Since(*away) < limit {
		limit *= awayFactor
	}
	if absent < limit {
		return nil
	}
	return fmt.Errorf("this process has held no Lease for %v", absent.Round(time.Second))
}

// serverAway reports whether a request failed for want of a working API server, and so would in any process.
func serverAway(err error) bool {
	if status, answered := errors.AsType[*apierrors.StatusError](err); answered {
		code := status.Status().Code
		return code >= http.StatusInternalServerError || code == http.StatusTooManyRequests
	}
	_, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return !distrusted
}
