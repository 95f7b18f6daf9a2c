// Package csrcleaner deletes certificate signing requests that have served their purpose or been abandoned.
package csrcleaner

import (
	"context"
	"fmt"
	"slices"
	"time"

	certv1 "k8s.io/api/certificates/v1"
	"k8s.io/client-go/util/cert"

	"github.com/flyball-io/flyball/internal/core/identity/certrequest"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
)

// How long a request is kept once it has been issued or refused, and while it has been neither.
const (
	keepAnswered   = time.Hour
	keepUnanswered = 24 * time.Hour
)

// Controller deletes each request when its time is up.
var Controller = loop.Controller{
	Name: "certificatesigningrequest-cleaner-controller", Aliases: []string{"csrcleaner"}, Account: certrequest.Account,
	Family: loop.Core, Partition: loop.Singleton,
	Summary: "Deletes old certificate signing requests",
	Watches: []loop.Watch{loop.Self(certrequest.Kind)},
	Rights:  []rbac.Right{rbac.May(certrequest.Kind, rbac.Delete)},
	New:     func(env *loop.Env) (loop.Syncer, error) { return controller{env}, nil },
}

type controller struct{ env *loop.Env }

// deadline returns when the request is to be deleted.
func deadline(csr *certv1.CertificateSigningRequest) time.Time {
	since := func(t certv1.RequestConditionType) (time.Time, bool) {
		if c := certrequest.Condition(csr, t); c != nil && !c.LastUpdateTime.IsZero() {
			return c.LastUpdateTime.Time, true
		}
		return csr.CreationTimestamp.Time, false
	}
	for _, refusal := range []certv1.RequestConditionType{certv1.CertificateDenied, certv1.CertificateFailed} {
		if refused, ok := since(refusal); ok {
			return refused.Add(keepAnswered)
		}
	}
	start, _ := since(certv1.CertificateApproved)
	if len(csr.Status.Certificate) == 0 {
		return start.Add(keepUnanswered)
	}
	ends := []time.Time{start.Add(keepAnswered)}
	if certs, err := cert.ParseCertsPEM(csr.Status.Certificate); err == nil {
		ends = append(ends, certs[0].NotAfter)
	}
	return slices.MinFunc(ends, time.Time.Compare)
}

func (c controller) Sync(ctx context.Context, key loop.Key) error {
	csr, ok := loop.Cached(c.env, certrequest.Kind).Get("", key.Name)
	if !ok || csr.DeletionTimestamp != nil {
		return nil
	}
	if left := time.Until(deadline(csr)); left > 0 {
		c.env.WakeAfter(key, left)
		return nil
	}
	// The request may have been approved since the cache saw it.
	if err := client.For(c.env.Client, certrequest.Kind).Delete(ctx, csr, client.IfUnchanged); err != nil {
		return fmt.Errorf("delete the request: %w", err)
	}
	loop.Log(ctx).Info("deleted an old request")
	return nil
}
