package kcm

import (
	"slices"
	"strings"
	"testing"

	"github.com/flyball-io/flyball/internal/engine/loop"
)

func TestSigningFlags(t *testing.T) {
	const shared = "--cluster-signing-cert-file=c --cluster-signing-key-file=k "
	own := func(signer string) string {
		return "--cluster-signing-" + signer + "-cert-file=c --cluster-signing-" + signer + "-key-file=k "
	}
	for line, want := range map[string]string{
		"--cluster-signing-cert-file= --cluster-signing-key-file=": "off",
		shared:                       "kube-apiserver-client kube-apiserver-client-kubelet kubelet-serving legacy-unknown",
		own("kube-apiserver-client"): "kube-apiserver-client",
		own("kubelet-client"):        "kube-apiserver-client-kubelet",
		own("kubelet-serving"):       "kubelet-serving",
		own("legacy-unknown"):        "legacy-unknown",
	} {
		got, controllers := "off", mustTranslate(t, line).Controllers
		if i := slices.IndexFunc(controllers, func(c loop.Controller) bool { return c.Name == certificateSigner }); i >= 0 {
			var signers []string
			for _, right := range controllers[i].Rights {
				signers = append(signers, right.Names...)
			}
			got = strings.ReplaceAll(strings.Join(signers, " "), "kubernetes.io/", "")
		}
		if got != want {
			t.Errorf("%s: signs for %q, want %q", line, got, want)
		}
	}
	for line, want := range map[string]string{
		shared + own("kubelet-serving"):                    "has a CA of its own",
		"--cluster-signing-kubelet-client-key-file=k":      "needs both",
		"--legacy-service-account-token-clean-up-period=0": "must be positive",
	} {
		if _, err := translated(line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}
