package plane

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
)

// Kubectl runs the built-in kubectl as the plane's administrator and returns what it printed.
func (p *Plane) Kubectl(ctx context.Context, stdin []byte, args ...string) ([]byte, error) {
	argv := []string{p.self, "kubectl", "--kubeconfig", p.Kubeconfig(), "--cache-dir", p.Path("kubectl")}
	return Output(ctx, stdin, append(argv, args...)...)
}

// Output runs a program to its end. A failure quotes the program's standard error.
func Output(ctx context.Context, stdin []byte, argv ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w: %s", filepath.Base(argv[0]), argv[1], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out, nil
}
