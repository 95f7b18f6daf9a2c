// Package csrapprover approves the client certificates of kubelets, for requesters who are authorised to have them.
package csrapprover

import (
	"context"
	"fmt"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	certv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/flyball-io/flyball/internal/core/identity/certrequest"
	"github.com/flyball-io/flyball/internal/engine/cache"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
)

const signer = certv1.KubeAPIServerClientKubeletSignerName

var accessReview = kind.Define[authorizationv1.SubjectAccessReview]("subjectaccessreviews", kind.ClusterScoped, kind.Protobuf)

// Controller approves requests and never denies one: what it leaves pending, someone else may approve.
var Controller = loop.Controller{
	Name: "certificatesigningrequest-approving-controller", Aliases: []string{"csrapproving"}, Account: certrequest.Account, Queue: "certificate",
	Family: loop.Core, Partition: loop.Singleton,
	Summary: "Approves the client certificates of joining and renewing kubelets",
	Watches: []loop.Watch{loop.Self(certrequest.Kind)},
	Rights: []rbac.Right{
		rbac.May(certrequest.Kind, rbac.Update).Sub("approval"), certrequest.May("approve", signer), rbac.May(accessReview, rbac.Create),
	},
	New: func(env *loop.Env) (loop.Syncer, error) {
		return &controller{env: env, requests: loop.Cached(env, certrequest.Kind)}, nil
	},
}

type controller struct {
	env      *loop.Env
	requests cache.View[*certv1.CertificateSigningRequest]
}

// qualifyingSubresources returns the subresources that justify an approval: the requester needs the right to create any one of
// them. It returns none for a request that this controller does not approve.
func qualifyingSubresources(csr *certv1.CertificateSigningRequest) []string {
	if csr.Spec.SignerName != signer || !certrequest.Open(csr) || certrequest.Condition(csr, certv1.CertificateApproved) != nil {
		return nil
	}
	request, err := certrequest.Check(csr.Spec)
	if err != nil {
		return nil
	}
	if request.Subject.CommonName == csr.Spec.Username {
		return []string{"selfnodeclient", "nodeclient"}
	}
	return []string{"nodeclient"}
}

func (c *controller) Sync(ctx context.Context, key loop.Key) error {
	csr, ok := c.requests.Get("", key.Name)
	if !ok {
		return nil
	}
	subresources := qualifyingSubresources(csr)
	for _, subresource := range subresources {
		review, err := client.For(c.env.Client, accessReview).Review(ctx, reviewFor(csr.Spec, subresource))
		if err != nil {
			return fmt.Errorf("review the requester's rights: %w", err)
		}
		if review.Status.Allowed {
			return c.approve(ctx, csr, subresource)
		}
	}
	if len(subresources) > 0 {
		// The right may be granted later, and no watch shows what an authoriser would answer.
		c.env.WakeAfter(key, min(max(time.Since(csr.CreationTimestamp.Time)/2, time.Second), 15*time.Minute))
		loop.Log(ctx).Debug("the requester is not authorised", "requester", csr.Spec.Username, "needs", subresources)
	}
	return nil
}

func reviewFor(spec certv1.CertificateSigningRequestSpec, subresource string) *authorizationv1.SubjectAccessReview {
	extra := map[string]authorizationv1.ExtraValue{}
	for name, values := range spec.Extra {
		extra[name] = authorizationv1.ExtraValue(values)
	}
	return &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: spec.Username, UID: spec.UID, Groups: spec.Groups, Extra: extra,
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: rbac.Create, Group: certv1.GroupName, Version: "*", Resource: "certificatesigningrequests", Subresource: subresource,
		},
	}}
}

func (c *controller) approve(ctx context.Context, csr *certv1.CertificateSigningRequest, subresource string) error {
	csr = csr.DeepCopy()
	csr.Status.Conditions = append(csr.Status.Conditions, certv1.CertificateSigningRequestCondition{
		Type: certv1.CertificateApproved, Status: corev1.ConditionTrue, Reason: "AutoApproved",
		Message: "The requester may create certificatesigningrequests/" + subresource,
	})
	if _, err := client.Updating(c.env.Client, certrequest.Kind).Sub("approval").Update(ctx, csr); err != nil {
		return fmt.Errorf("approve: %w", err)
	}
	loop.Log(ctx).Info("approved a kubelet's client certificate", "requester", csr.Spec.Username, "as", subresource)
	return nil
}
