//go:build extended

package packages

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/flyball-io/flyball/test/testbed"
)

func in(dir string, argv ...string) *exec.Cmd {
	cmd := testbed.Command(argv[0], argv[1:]...)
	cmd.Dir = dir
	return cmd
}

// clone returns a clone of what is committed.
func clone(t *testing.T) string {
	dir := t.TempDir()
	output(t, in(dir, "git", "clone", "file://"+testbed.Root(), "."))
	return dir
}

// runsTheMainJob starts the sandbox in the folder, far from any checkout.
func runsTheMainJob(t *testing.T, folder, example string) {
	sandbox := in(t.TempDir(), filepath.Join(folder, "flyball-sandbox"), "up", "--apply", example)
	testbed.Background(t, sandbox).AwaitLog(t, "default/web is rolled out")
}

func TestArchive(t *testing.T) {
	source, platform, home := clone(t), runtime.GOOS+"_"+runtime.GOARCH, t.TempDir()
	name := "flyball_v9.8.7_" + platform
	output(t, in(source, "make", "dist", "dist/root", "VERSION=v9.8.7", "PLATFORMS="+platform))
	output(t, in(source+"/dist", "sha256sum", "--check", "SHA256SUMS"))
	output(t, in(home, "tar", "-xzf", source+"/dist/"+name+".tar.gz"))
	folder := filepath.Join(home, name)
	testbed.Must(t, testbed.Equal("version", output(t, in(home, folder+"/flyball", "--version")), "flyball version v9.8.7\n"))
	image := source + "/dist/root/usr/local/bin/"
	for _, path := range []string{folder + "/flyball", folder + "/flyball-sandbox", image + "flyball"} {
		binary, err := elf.Open(path)
		testbed.Must(t, err)
		defer binary.Close()
		testbed.Must(t, testbed.Equal(path+" is static", binary.Section(".interp") == nil, true))
	}
	for name, flag := range map[string]string{"kube-controller-manager": "--cluster-cidr", "kro": "allow-crd-deletion", "federation-controller-manager": "--federated-api-qps"} {
		testbed.Must(t, testbed.Equal(name+" has "+flag, strings.Contains(output(t, in(home, image+name, "--help")), flag), true))
	}
	testbed.Must(t, os.RemoveAll(source))
	runsTheMainJob(t, folder, folder+"/examples/deployment.yaml")
}

func TestGoInstall(t *testing.T) {
	source, folder := clone(t), t.TempDir()
	t.Setenv("GOBIN", folder)
	output(t, in(source, "go", "install", "./cmd/flyball"))
	output(t, in(source, "go", "-C", "sandbox", "install", "./cmd/flyball-sandbox"))
	testbed.Must(t, os.RemoveAll(source))
	runsTheMainJob(t, folder, testbed.Root("examples", "deployment.yaml"))
}
