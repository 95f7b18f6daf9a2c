package stages

import (
	"testing"
)

const settings = "configmaps/settings"

func TestSettingsMakeRevisions(t *testing.T) {
	register := func(s State, version string, uses map[string]Use) State {
		s, _ = s.Register(Present{Version: version, Uses: uses, Restarts: true})
		return s
	}
	s := Begin("salt", "v1", map[string]Use{settings: {}})
	s = register(s, "v1", map[string]Use{settings: {"c1", "c1"}, "services/web": {"s1", "s1"}})
	if s.Unfinished() || s.Target().Uses[settings] != "c1" {
		t.Fatalf("followers that only get a state, or a new Service, start a rollout: %s", s)
	}
	if s = register(s, "v1", map[string]Use{settings: {}, "services/web": {"s1", "s1"}}); s.Unfinished() {
		t.Fatalf("a deleted follower starts a rollout: %s", s)
	}
	if s = register(s, "v1", map[string]Use{settings: {"c1", "c1"}, "services/web": {"s2", "s1"}}); !s.Unfinished() || s.Target().Restart != "" {
		t.Fatalf("an edited Service should start a rollout that replaces no pod: %s", s)
	}
	if s = register(s, "v1", map[string]Use{settings: {"c2", "c1"}}); s.Target().Restart == "" {
		t.Fatalf("new settings replace no pod: %s", s)
	}
	if s = register(s, "v1", map[string]Use{settings: {"c1", "c1"}}); s.Unfinished() || s.Target().Restart != "" {
		t.Fatalf("the old settings do not bring the old pods back at once: %s", s)
	}
}

func TestWhichVersionAFollowerHas(t *testing.T) {
	// leader has the first version everywhere but in the member "a".
	leader := func(stable, target map[string]string) Leader {
		return Leader{Name: "web", Uses: true, State: State{
			Revisions: []Revision{{Number: 1, Uses: stable}, {Number: 2, Uses: target}}, Stable: 1, Members: map[string]Member{"a": {Revision: 2}},
		}}
	}
	c1, c2 := map[string]string{settings: "c1"}, map[string]string{settings: "c2"}
	for _, tt := range []struct {
		name    string
		leaders []Leader
		a, b    string
	}{
		{"with its leader's stage", []Leader{leader(c1, c2)}, "c2", "c1"},
		{"held until the leader has noticed", []Leader{leader(c1, c1)}, "c1", "c1"},
		{"or has heard of it at all", []Leader{leader(nil, nil)}, "c1", "c1"},
		{"or of its versions", []Leader{leader(map[string]string{settings: ""}, map[string]string{settings: ""})}, "c1", "c1"},
		{"free where the old pods do not use it", []Leader{leader(nil, c2)}, "c2", "c2"},
		{"with the slowest of two", []Leader{leader(c2, c2), leader(c1, c2)}, "c2", "c1"},
	} {
		f := Follower{Key: settings, State: Begin("salt", "c1", nil), Leaders: tt.leaders}.Register("c2")
		a, _ := f.VersionOf("a")
		b, _ := f.VersionOf("b")
		if a != tt.a || b != tt.b || !f.Stored(b) {
			t.Errorf("%s: got %s and %s, want %s and %s: %s", tt.name, a, b, tt.a, tt.b, f.State)
		}
	}
}

func TestOnlyAnotherLeadersStagesHoldAVersionBack(t *testing.T) {
	leader := func(name, target string) Follower {
		revisions := []Revision{{Number: 1, Uses: map[string]string{settings: "bad"}}, {Number: 2, Uses: map[string]string{settings: target}}}
		return Follower{Key: settings, Leaders: []Leader{{Name: name, State: State{Revisions: revisions, Stable: 1, Members: map[string]Member{"a": {Revision: 2}}}}}}
	}
	for _, tt := range []struct {
		name, member string
		f            Follower
		want         bool
	}{
		{"where they have not come", "b", leader("api", "good"), true},
		{"where they have", "a", leader("api", "good"), false},
		{"before it has noticed", "b", leader("api", "bad"), false},
		{"its own, as cached", "b", leader("web", "good"), false},
	} {
		if got := tt.f.HeldBack("good", tt.member, "web"); got != tt.want {
			t.Errorf("%s: got %t", tt.name, got)
		}
	}
}

func TestAFollowerKeepsWhatItsLeaderNamesAndLittleElse(t *testing.T) {
	f := Follower{Key: settings, State: Begin("salt", "c1", nil), Leaders: []Leader{{State: Begin("salt", "v1", map[string]Use{settings: {"c1", "c1"}})}}}
	for _, version := range []string{"c2", "c3", "c4", "c5", "c6", "c7"} {
		f = f.Register(version)
	}
	if !f.Stored("c1") || len(f.Revisions) != 1+recentVersions {
		t.Errorf("got %s", f.State)
	}
}
