// Package certrequest reads CertificateSigningRequests, and knows what each built-in signer may issue.
package certrequest

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	certv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/rbac"
)

// Kind is the CertificateSigningRequest.
var Kind = kind.Define[certv1.CertificateSigningRequest]("certificatesigningrequests", kind.ClusterScoped, kind.Protobuf)

// Account is the stock account of the controllers that serve these requests.
const Account = "certificate-controller"

// LegacyUnknown is the signer of requests that were made before signers had names.
const LegacyUnknown = "kubernetes.io/legacy-unknown"

const nodePrefix = "system:node:"

// May allows the verb (approve, sign or attest) for the signers.
func May(verb string, signers ...string) rbac.Right {
	return rbac.Right{Group: certv1.GroupName, Resource: "signers", Verbs: []string{verb}, Names: signers}
}

// Condition returns the request's condition of this type if it is true, and else nil.
func Condition(csr *certv1.CertificateSigningRequest, t certv1.RequestConditionType) *certv1.CertificateSigningRequestCondition {
	for i, c := range csr.Status.Conditions {
		if c.Type == t && c.Status == corev1.ConditionTrue {
			return &csr.Status.Conditions[i]
		}
	}
	return nil
}

// Open reports whether the request has been neither issued nor refused.
func Open(csr *certv1.CertificateSigningRequest) bool {
	return len(csr.Status.Certificate) == 0 && Condition(csr, certv1.CertificateDenied) == nil && Condition(csr, certv1.CertificateFailed) == nil
}

// Check returns what the request asks for, or why its signer must not issue that.
func Check(spec certv1.CertificateSigningRequestSpec) (*x509.CertificateRequest, error) {
	block, _ := pem.Decode(spec.Request)
	if block == nil || block.Type != "CERTIFICATE REQUEST" {
		return nil, errors.New("spec.request is not a PEM certificate request")
	}
	request, err := x509.ParseCertificateRequest(block.Bytes)
	if err == nil {
		err = request.CheckSignature()
	}
	if err != nil {
		return nil, fmt.Errorf("spec.request: %w", err)
	}
	switch spec.SignerName {
	case certv1.KubeAPIServerClientSignerName:
		err = checkUsages(spec.Usages, certv1.UsageClientAuth)
	case certv1.KubeAPIServerClientKubeletSignerName:
		err = checkNodeClient(request, spec.Usages)
	case certv1.KubeletServingSignerName:
		err = checkNodeServing(request, spec.Usages)
	case LegacyUnknown:
	default:
		err = fmt.Errorf("%s is not a built-in signer", spec.SignerName)
	}
	if err != nil {
		return nil, err
	}
	return request, nil
}

func checkNodeClient(request *x509.CertificateRequest, usages []certv1.KeyUsage) error {
	if err := checkNode(request, usages, certv1.UsageClientAuth); err != nil {
		return err
	}
	if namesHost(request) || namesEmailOrURI(request) {
		return errors.New("a node's client certificate may have no subject alternative name")
	}
	return nil
}

func checkNodeServing(request *x509.CertificateRequest, usages []certv1.KeyUsage) error {
	if err := checkNode(request, usages, certv1.UsageServerAuth); err != nil {
		return err
	}
	if !namesHost(request) || namesEmailOrURI(request) {
		return errors.New("a node's serving certificate needs a DNS name or IP address, and may have no email address or URI")
	}
	return nil
}

func namesHost(request *x509.CertificateRequest) bool {
	return len(request.DNSNames) > 0 || len(request.IPAddresses) > 0
}

func namesEmailOrURI(request *x509.CertificateRequest) bool {
	return len(request.EmailAddresses) > 0 || len(request.URIs) > 0
}

func checkNode(request *x509.CertificateRequest, usages []certv1.KeyUsage, purpose certv1.KeyUsage) error {
	if groups := request.Subject.Organization; !slices.Equal(groups, []string{user.NodesGroup}) {
		return fmt.Errorf("the subject's organization must be %s alone, not %q", user.NodesGroup, groups)
	}
	if node, ok := strings.CutPrefix(request.Subject.CommonName, nodePrefix); !ok || node == "" {
		return fmt.Errorf("the subject's common name must be %sNAME, not %q", nodePrefix, request.Subject.CommonName)
	}
	return checkUsages(usages, certv1.UsageDigitalSignature, purpose)
}

func checkUsages(usages []certv1.KeyUsage, required ...certv1.KeyUsage) error {
	for _, usage := range required {
		if !slices.Contains(usages, usage) {
			return fmt.Errorf("spec.usages must include %q", usage)
		}
	}
	for _, usage := range usages {
		if !slices.Contains(required, usage) && usage != certv1.UsageDigitalSignature && usage != certv1.UsageKeyEncipherment {
			return fmt.Errorf("spec.usages may not include %q", usage)
		}
	}
	return nil
}
