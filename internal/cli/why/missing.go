package why

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flyball-io/flyball/internal/cli/status"
	"github.com/flyball-io/flyball/internal/cli/why/diagnosis"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/federation/kinds"
)

// awaited returns the controller whose work the object lacks although its status does not say so, and that work.
// state is what the status does say.
func awaited(obj object, state diagnosis.State) (controller, work string) {
	switch diagnosis.RefOf(obj).GroupKind().String() {
	case "CertificateSigningRequest.certificates.k8s.io":
		builtIn := strings.HasPrefix(kinds.Text(obj, "spec", "signerName"), "kubernetes.io/")
		if !builtIn || state == diagnosis.Failed || kinds.Text(obj, "status", "certificate") != "" {
			return "", ""
		}
		if conditions, _, _ := unstructured.NestedSlice(obj.Object, "status", "conditions"); len(conditions) == 0 {
			return "certificatesigningrequest-approving-controller", "approve it"
		}
		return "certificatesigningrequest-signing-controller", "issue its certificate"
	case "Node":
		// A Node that is ready without a range has a network that needs none.
		if state != diagnosis.Healthy && kinds.Text(obj, "spec", "podCIDR") == "" {
			return "node-ipam-controller", "give it a pod range, which its network may need"
		}
	case "Secret":
		// Only a Secret's metadata is read. The controller records the account's UID together with the token.
		if annotations := obj.GetAnnotations(); annotations[corev1.ServiceAccountNameKey] != "" && annotations[corev1.ServiceAccountUIDKey] == "" {
			return "serviceaccount-token-controller", "give it a token"
		}
	case "ConfigMap":
		if obj.GetNamespace() == metav1.NamespacePublic && obj.GetName() == "cluster-info" {
			return "bootstrap-signer-controller", "sign it for nodes that join with a token"
		}
	}
	return "", ""
}

// withMissingController adds a cause to the finding if the object waits for a controller that nobody runs since flyball took over.
func (g *gatherer) withMissingController(ctx context.Context, r *reader, obj object, f diagnosis.Finding) diagnosis.Finding {
	controller, work := awaited(obj, f.State)
	if controller == "" {
		return f
	}
	if missing, _ := findMissing(r.readLeases(ctx, g.expected).report, controller); missing != nil {
		f.Causes = append(f.Causes, diagnosis.Finding{
			Subject: controller, State: diagnosis.Waiting, Message: fmt.Sprintf("is not there to %s: %s", work, missing.Reason), Advice: missing.Remedy,
		})
	}
	return f
}

// withOtherMissing adds to the advice about a missing controller how many others are missing too.
func withOtherMissing(f diagnosis.Finding, report status.Report) diagnosis.Finding {
	_, others := findMissing(report, f.Controller)
	for i, cause := range f.Causes {
		if cause.Subject == f.Controller && others > 0 {
			f.Causes[i].Advice += fmt.Sprintf("; `flyball status` names %d more that nobody runs", others)
		}
	}
	return f
}

// findMissing returns the controller if neither flyball nor the incumbent runs it, and how many other controllers of that program are missing.
func findMissing(report status.Report, controller string) (_ *loop.Missing, others int) {
	for _, in := range report.Incumbents {
		i := slices.IndexFunc(in.Missing, func(m loop.Missing) bool { return m.Controller == controller })
		if i >= 0 && in.State != status.Foreign && in.State != status.Unreadable {
			return &in.Missing[i], len(in.Missing) - 1
		}
	}
	return nil, 0
}
