// Package csrsigner issues the certificates of approved requests to the built-in signers.
package csrsigner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	certv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/core/identity/certrequest"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/signal"
)

const (
	// idleCheck is how often the CAs' files are read while no request needs them.
	idleCheck = 30 * time.Second
	// waitingCheck is how often a broken CA's files are read while a request waits for them to be mended.
	waitingCheck = 2 * time.Second
)

// Controller serves each signer that has an authority, with certificates that last at most life.
// Only a process that is configured with the controller opens the files.
func Controller(authorities map[string]Files, life time.Duration) loop.Controller {
	rights := []rbac.Right{rbac.May(certrequest.Kind, rbac.Update).Sub("status")}
	for _, signer := range slices.Sorted(maps.Keys(authorities)) {
		rights = append(rights, certrequest.May("sign", signer))
	}
	return loop.Controller{
		Name: "certificatesigningrequest-signing-controller", Aliases: []string{"csrsigning"}, Account: certrequest.Account, Queue: "certificate",
		Family: loop.Core, Partition: loop.Singleton, OptIn: len(authorities) == 0,
		Summary:   "Issues the certificates of approved requests",
		Watches:   []loop.Watch{loop.Self(certrequest.Kind)},
		Rights:    rights,
		Equipped:  func() error { return checkFiles(authorities) },
		ReadFiles: func() error { return readFiles(authorities) },
		New: func(env *loop.Env) (loop.Syncer, error) {
			c := &controller{
				env: env, authorities: authorities, life: life,
				requests: loop.Cached(env, certrequest.Kind), api: client.Updating(env.Client, certrequest.Kind),
			}
			if len(authorities) == 0 {
				env.Degrade("CA", errNoCA)
			}
			c.checkAuthorities()
			env.Go(func(ctx context.Context) {
				for signal.Sleep(ctx, idleCheck, nil) {
					c.checkAuthorities()
				}
			})
			return c, nil
		},
	}
}

var errNoCA = errors.New("none is configured; set identity.signingCA (--cluster-signing-cert-file and --cluster-signing-key-file)")

// checkFiles returns nil if every signer that can be asked has a CA, and each CA could sign now.
func checkFiles(authorities map[string]Files) error {
	if len(authorities) == 0 {
		return fmt.Errorf("CA: %w", errNoCA)
	}
	for _, signer := range slices.Sorted(maps.Keys(authorities)) {
		if _, err := authorities[signer].load(time.Now()); err != nil {
			return err
		}
	}
	for _, signer := range []string{certv1.KubeAPIServerClientKubeletSignerName, certv1.KubeletServingSignerName, certv1.KubeAPIServerClientSignerName} {
		if _, given := authorities[signer]; !given {
			return fmt.Errorf("%w: %s has no CA", loop.ErrPartlyEquipped, signer)
		}
	}
	return nil
}

// readFiles returns nil if each CA's files hold a CA. An expired CA passes: the replicas that a
// rollout replaces have the same one, so stalling the rollout would not help.
func readFiles(authorities map[string]Files) error {
	for _, signer := range slices.Sorted(maps.Keys(authorities)) {
		if _, err := authorities[signer].read(); err != nil {
			return err
		}
	}
	return nil
}

type controller struct {
	env         *loop.Env
	authorities map[string]Files
	life        time.Duration
	requests    cache.View[*certv1.CertificateSigningRequest]
	api         client.Updater[*certv1.CertificateSigningRequest]
}

// checkAuthorities reports a broken CA as degraded before a node needs it.
func (c *controller) checkAuthorities() {
	for signer := range c.authorities {
		c.authority(signer)
	}
}

// authority reads the signer's CA afresh, so that nothing is signed by a CA that has been replaced.
func (c *controller) authority(signer string) (_ authority, usable bool) {
	ca, err := c.authorities[signer].load(time.Now())
	c.env.Degrade(signer, err)
	return ca, err == nil
}

func (c *controller) Sync(ctx context.Context, key loop.Key) error {
	csr, ok := c.requests.Get("", key.Name)
	if !ok || !certrequest.Open(csr) || certrequest.Condition(csr, certv1.CertificateApproved) == nil {
		return nil
	}
	if _, ours := c.authorities[csr.Spec.SignerName]; !ours {
		return nil
	}
	cert, err := draft(csr.Spec, c.life, time.Now())
	if err != nil {
		return c.refuse(ctx, csr, err)
	}
	ca, usable := c.authority(csr.Spec.SignerName)
	if !usable {
		c.env.WakeAfter(key, waitingCheck)
		return nil
	}
	issued, err := ca.issue(*cert)
	if err != nil {
		return fmt.Errorf("sign: %w", err)
	}
	csr = csr.DeepCopy()
	csr.Status.Certificate = issued
	if _, err := c.api.UpdateStatus(ctx, csr); err != nil {
		return fmt.Errorf("store the certificate: %w", err)
	}
	loop.Log(ctx).Info("issued a certificate", "signer", csr.Spec.SignerName, "subject", cert.Subject.String())
	return nil
}

func (c *controller) refuse(ctx context.Context, csr *certv1.CertificateSigningRequest, cause error) error {
	csr = csr.DeepCopy()
	csr.Status.Conditions = append(csr.Status.Conditions, certv1.CertificateSigningRequestCondition{
		Type: certv1.CertificateFailed, Status: corev1.ConditionTrue, Reason: "SignerValidationFailure", Message: cause.Error(), LastUpdateTime: metav1.Now(),
	})
	if _, err := c.api.UpdateStatus(ctx, csr); err != nil {
		return fmt.Errorf("mark the request as failed: %w", err)
	}
	loop.Log(ctx).Info("refused to sign", "cause", cause)
	return nil
}
