// Package slices runs flyball on a plane, each slice under its own account and generated role.
package slices

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/utils/ptr"

	"github.com/flyball-io/flyball/sandbox/internal/child"
	"github.com/flyball-io/flyball/sandbox/internal/plane"
)

//go:embed flyball.yaml
var config []byte

// names are the slices of flyball.yaml.
var names = []string{"garbagecollector", "main"}

// Find returns the flyball beside this program, or else the one on PATH.
func Find() (string, error) {
	if self, err := os.Executable(); err == nil {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), "flyball")); err == nil {
			return path, nil
		}
	}
	path, err := exec.LookPath("flyball")
	if err != nil {
		return "", errors.New("no flyball beside this program or on PATH: run `make build`, or pass --no-controllers")
	}
	return path, nil
}

// Start grants each slice its role, starts it, and waits until all are ready. They stop with the plane.
// flags go to both `flyball rbac` and `flyball run`.
func Start(ctx context.Context, p *plane.Plane, flyball string, flags []string) error {
	file := p.Path("flyball.yaml")
	if err := os.WriteFile(file, config, 0o600); err != nil {
		return err
	}
	var waits []func() error
	for _, name := range names {
		chosen := append([]string{"--config", file, "--slice", name}, flags...)
		kubeconfig, err := grant(ctx, p, flyball, name, chosen)
		if err != nil {
			return fmt.Errorf("grant slice %s its role: %w", name, err)
		}
		address, err := child.Address(p.Path(), "flyball-"+name)
		if err != nil {
			return err
		}
		process := p.Spawn("flyball-"+name, 10*time.Second, append([]string{flyball, "run", "--kubeconfig", kubeconfig, "--serve", address}, chosen...)...)
		waits = append(waits, func() error {
			return process.Await(ctx, func(ctx context.Context) error { return ready(ctx, address) })
		})
	}
	for _, wait := range waits {
		if err := wait(); err != nil {
			return err
		}
	}
	return nil
}

// grant applies the slice's account and roles, and returns a kubeconfig for that account.
func grant(ctx context.Context, p *plane.Plane, flyball, slice string, flags []string) (string, error) {
	roles, err := plane.Output(ctx, nil, append([]string{flyball, "rbac", "--kubeconfig", p.Kubeconfig()}, flags...)...)
	if err != nil {
		return "", err
	}
	if _, err := p.Kubectl(ctx, roles, "apply", "--server-side", "--force-conflicts", "--validate=false", "-f", "-"); err != nil {
		return "", err
	}
	const year = 365 * 24 * 60 * 60
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: ptr.To[int64](year)}}
	token, err := p.Client.CoreV1().ServiceAccounts("flyball-system").CreateToken(ctx, "flyball-"+slice, request, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	path := p.Path("flyball-" + slice + ".kubeconfig")
	return path, p.WriteKubeconfig(path, &clientcmdapi.AuthInfo{Token: token.Status.Token})
}

func ready(ctx context.Context, address string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/readyz", nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("/readyz answers %s", response.Status)
	}
	return nil
}
