package realnodes

import (
	"slices"
	"testing"
)

func TestCgroupsLieBelowTheCallers(t *testing.T) {
	for _, tt := range []struct {
		name, own string
		want      []cgroup
	}{
		{"v2", "0::/user.slice/session-3.scope\n", []cgroup{{"", "/sys/fs/cgroup/user.slice/session-3.scope/ours"}}},
		{"v2 beside a hierarchy that only names", "1:name=systemd:/\n0::/a\n", []cgroup{{"", "/sys/fs/cgroup/a/ours"}}},
		{"v1 beside an empty v2", "3:cpu,cpuacct:/\n2:memory:/a:b\n1:name=systemd:/c\n0::/c\n", []cgroup{
			{"cpu,cpuacct", "/sys/fs/cgroup/cpu,cpuacct/ours"},
			{"memory", "/sys/fs/cgroup/memory/a:b/ours"},
			{"name=systemd", "/sys/fs/cgroup/systemd/c/ours"},
		}},
	} {
		if got := cgroupsBelow(tt.own, "ours"); !slices.Equal(got, tt.want) {
			t.Errorf("%s: got %v, want %v", tt.name, got, tt.want)
		}
	}
}

func TestAMissingControllerIsNamed(t *testing.T) {
	for own, want := range map[string]string{
		"3:cpu,cpuacct:/\n2:memory:/\n1:cpuset:/\n":           "pids",
		"4:pids:/\n3:cpu,cpuacct:/\n2:memory:/\n1:cpuset:/\n": "",
	} {
		if got := missingController(cgroupsBelow(own, "ours")); got != want {
			t.Errorf("with %q: got %q, want %q", own, got, want)
		}
	}
}
