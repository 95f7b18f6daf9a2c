package realnodes

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWhatIsNotAClustersIsLeftAlone(t *testing.T) {
	for _, name := range []string{"real", "real.kubeconfig"} {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
		c := &cluster{Dir: folderIn(dir)}
		if err := c.createFolder(); err == nil || !strings.Contains(err.Error(), name+" is not a cluster's") {
			t.Errorf("beside %s: %v", name, err)
		}
	}
}

func TestOnlyTheCgroupsOfTheFoldersOwnClusterAreRemoved(t *testing.T) {
	group := cgroup{Dir: t.TempDir()}
	first, copied := &cluster{Dir: folderIn(t.TempDir()), Cgroups: []cgroup{group}}, &cluster{Dir: folderIn(t.TempDir())}
	must(t, first.createFolder())
	must(t, os.CopyFS(copied.Dir, os.DirFS(first.Dir)))

	must(t, copied.createFolder())
	if _, err := os.Stat(group.Dir); err != nil {
		t.Errorf("after a start in a copy of the folder: %v", err)
	}
	must(t, (&cluster{Dir: first.Dir}).createFolder())
	if _, err := os.Stat(group.Dir); err == nil {
		t.Error("a start in the folder itself left the earlier cluster's cgroup")
	}
}
