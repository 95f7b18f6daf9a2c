package bootstrapsigner

import (
	"strings"
	"testing"

	"k8s.io/cluster-bootstrap/token/jws"
)

func TestKubeadmTakesTheSignature(t *testing.T) {
	for _, content := range []string{"", "a", "ab", "server: https://[::1]:6443?é~\n", strings.Repeat("x", 5000)} {
		for _, secret := range []string{"0123456789abcdef", "x", strings.Repeat("long", 50)} {
			if got := signature(content, "abc123", secret); !jws.DetachedTokenIsValid(got, content, "abc123", secret) {
				t.Errorf("%s is refused for %.40q and the secret %q", got, content, secret)
			}
		}
	}
}
