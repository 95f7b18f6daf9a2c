package stages

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

// fleet plays the members of one rollout. Each has two pods.
type fleet struct {
	t      *testing.T
	state  State
	stages []placement.Stage
	seen   map[string]Observed
	now    time.Time
}

func newFleet(t *testing.T, stages ...placement.Stage) *fleet {
	return &fleet{t: t, state: Begin("salt", "v1", nil), stages: stages, seen: map[string]Observed{}, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
}

func stageOf(members string) placement.Stage {
	return placement.Stage{Members: strings.Fields(members)}
}

func (f *fleet) all() []string { return members(f.stages, func(string) bool { return true }) }

var (
	rolling = Observed{Lacks: "has not replaced its pods", Wanted: 2}
	up      = Observed{Available: 2, Wanted: 2}
)

func (f *fleet) edit(version string) {
	f.state, _ = f.state.Register(Present{Version: version, Members: f.all(), Now: f.now})
	for _, name := range f.all() {
		if !f.seen[name].Unreachable {
			f.seen[name] = rolling
		}
	}
}

// advance passes the state through its annotation, as a new process would get it.
func (f *fleet) advance() {
	f.t.Helper()
	state, ok := Read(&metav1.ObjectMeta{Annotations: map[string]string{kinds.StagesAnnotation: f.state.String()}})
	if !ok {
		f.t.Fatalf("cannot read %s", f.state)
	}
	f.state, _ = state.Advance(Situation{Stages: f.stages, Layout: fmt.Sprint(len(f.stages)), Deadline: time.Hour, Observed: f.seen, Now: f.now, Due: time.Time.Add})
}

// expect advances, and checks the phase and each member's version.
func (f *fleet) expect(want string) {
	f.t.Helper()
	f.advance()
	got := string(f.state.Phase)
	for _, name := range f.all() {
		got += " " + f.state.Of(name).Version
	}
	if got != want {
		f.t.Fatalf("got %q, want %q: %s", got, want, f.state)
	}
}

func (f *fleet) pass(d time.Duration) { f.now = f.now.Add(d) }

func TestStagesFollowEachOther(t *testing.T) {
	f := newFleet(t, placement.Stage{Members: []string{"a"}, Soak: time.Minute}, placement.Stage{Members: []string{"b", "c"}, Approval: true, MaxConcurrent: 1})
	f.edit("v2")
	f.expect("Progressing v2 v1 v1")
	f.seen["a"] = up
	f.expect("Soaking v2 v1 v1")
	f.seen["a"] = Observed{Available: 2, Wanted: 9}
	f.pass(time.Minute)
	f.expect("WaitingForApproval v2 v1 v1")
	f.pass(24 * time.Hour)
	f.state.Approved = 2
	f.expect("Progressing v2 v2 v1")
	f.state.Paused = true
	f.seen["b"] = up
	f.expect("Paused v2 v2 v1")
	f.state = f.state.Resumed()
	f.expect("Progressing v2 v2 v2")
	f.seen["c"] = up
	f.expect("Complete v2 v2 v2")

	f.edit("v1")
	f.seen["a"] = up
	f.advance()
	f.pass(time.Minute)
	f.expect("WaitingForApproval v1 v2 v2")
}

func TestAFailureStopsTheRest(t *testing.T) {
	for name, fail := range map[string]func(*fleet){
		"the deadline": func(f *fleet) { f.pass(time.Hour) },
		"its own word": func(f *fleet) { f.seen["a"] = Observed{Wanted: 2, Failure: "has given up", FailedAt: f.now} },
		"soaks that are cut short": func(f *fleet) {
			for range mostInterruptions {
				f.seen["a"] = up
				f.expect("Soaking v2 v1")
				f.seen["a"] = Observed{Available: 1, Wanted: 2}
				f.advance()
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, placement.Stage{Members: []string{"a"}, Soak: time.Minute}, stageOf("b"))
			f.edit("v2")
			f.expect("Progressing v2 v1")
			fail(f)
			f.expect("Halted v2 v1")
			f.seen["a"] = up
			f.pass(time.Hour)
			f.expect("Halted v2 v1")
			f.state = f.state.Resumed()
			f.expect("Soaking v2 v1")
		})
	}
}

func TestAnEarlierFailureDoesNotHaltTheMend(t *testing.T) {
	f := newFleet(t, stageOf("a"), stageOf("b"))
	f.edit("v2")
	f.seen["a"] = Observed{Wanted: 2, Failure: "has given up", FailedAt: f.now.Add(-time.Second)}
	f.expect("Progressing v2 v1")
}

func TestAnUnreachableMemberIsSkippedAndCatchesUp(t *testing.T) {
	f := newFleet(t, stageOf("a b"), stageOf("c"), placement.Stage{Members: []string{"d"}, Approval: true})
	f.seen["b"], f.seen["d"] = Observed{Unreachable: true}, Observed{Unreachable: true}
	f.edit("v2")
	f.seen["a"] = up
	f.expect("Progressing v2 v1 v2 v1")
	f.seen["b"] = rolling
	f.expect("Progressing v2 v2 v2 v1")
	f.seen["b"], f.seen["c"] = Observed{Unseen: true}, up
	f.pass(2 * time.Hour)
	f.expect("Progressing v2 v2 v2 v1")
	f.seen["b"] = up
	f.expect("WaitingForApproval v2 v2 v2 v1")
	f.state.Approved = 3
	f.expect("Complete v2 v2 v2 v2")
}

func TestARevisionWhosePodsVanishGoesNoFurther(t *testing.T) {
	for name, vanish := range map[string]func(*fleet){
		"its member becomes unreachable": func(f *fleet) { f.seen["a"] = Observed{Unreachable: true} },
		"its replicas move elsewhere":    func(f *fleet) { f.seen["a"] = Observed{} },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, stageOf("a"), stageOf("b"))
			f.edit("v2")
			f.expect("Progressing v2 v1")
			vanish(f)
			f.expect("Progressing v2 v1")
			f.pass(time.Hour - time.Second)
			f.seen["a"] = rolling
			f.expect("Progressing v2 v1")
			vanish(f)
			f.expect("Progressing v2 v1")
			if f.state.Resumed().UnprovenSince != (time.Time{}) {
				t.Error("resume has to wait for the halt")
			}
			f.pass(time.Hour)
			f.expect("Halted v2 v1")
			f.state = f.state.Resumed()
			f.expect("Progressing v2 v2")
		})
	}
}

func TestAnOutageOfAllMembersPassesNoStage(t *testing.T) {
	f := newFleet(t, stageOf("a"), stageOf("b"))
	f.seen["a"], f.seen["b"] = Observed{Unreachable: true}, Observed{Unreachable: true}
	f.edit("v2")
	f.expect("Progressing v1 v1")
	f.seen["a"], f.seen["b"] = rolling, rolling
	f.expect("Progressing v2 v1")
}

func TestAnOutageDoesNotShortenASoak(t *testing.T) {
	f := newFleet(t, stageOf("a"), placement.Stage{Members: []string{"b"}, Soak: time.Minute}, stageOf("c"))
	f.edit("v2")
	f.seen["a"], f.seen["b"] = up, up
	f.expect("Soaking v2 v2 v1")
	f.seen["b"] = Observed{Unreachable: true}
	f.expect("Soaking v2 v2 v1")
	f.pass(time.Minute)
	f.expect("Progressing v2 v2 v2")
}

func TestAMembersFirstPodsAreWaitedFor(t *testing.T) {
	f := newFleet(t, placement.Stage{Members: []string{"a"}, Soak: time.Minute}, stageOf("b"))
	f.edit("v2")
	f.seen["a"] = Observed{}
	f.expect("Soaking v2 v1")
	f.seen["a"] = Observed{Wanted: 2}
	f.pass(time.Minute)
	f.expect("Progressing v2 v1")
}

func TestAnEditOfTheStagesPassesNoApproval(t *testing.T) {
	approval := placement.Stage{Members: []string{"b"}, Approval: true}
	f := newFleet(t, stageOf("a"), approval, stageOf("c"))
	f.edit("v2")
	f.seen["a"] = up
	f.expect("WaitingForApproval v2 v1 v1")
	f.stages = []placement.Stage{approval, stageOf("a c")}
	f.expect("WaitingForApproval v1 v2 v1")
}

func TestGoingBack(t *testing.T) {
	f := newFleet(t, stageOf("a"), stageOf("b"), placement.Stage{Members: []string{"c"}, Approval: true})
	f.edit("v2")
	f.seen["a"] = up
	f.expect("Progressing v2 v2 v1")
	f.edit("v3")
	f.expect("Progressing v3 v2 v1")
	f.state.Paused = true
	f.edit("v1")
	f.expect("Progressing v1 v1 v1")
	if _, err := f.state.UndoTarget(); err == nil {
		t.Error("a second undo is not refused")
	}
	f.seen = map[string]Observed{"a": up, "b": up, "c": up}
	f.expect("Complete v1 v1 v1")

	f.state = f.state.Resumed()
	f.edit("v4")
	f.seen = map[string]Observed{"a": up, "b": up, "c": up}
	f.state.Approved = 3
	f.expect("Complete v4 v4 v4")
	to, err := f.state.UndoTarget()
	if err != nil {
		t.Fatal(err)
	}
	f.state.Undo = Undo{Revision: to.Number}
	f.edit("half undone")
	f.expect("Complete v4 v4 v4")
	f.edit("v1")
	f.expect("Progressing v1 v1 v1")
}

// Whatever happens, a bad version reaches no member beyond the first stage that can be reached, and history stays bounded.
func TestABadVersionIsContained(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		f := newFleet(t, stageOf("a"), placement.Stage{Members: []string{"b", "c", "d"}, MaxConcurrent: 1 + random.IntN(2)}, stageOf("e"))
		for _, name := range f.all() {
			f.seen[name] = up
		}
		for step := range 200 {
			name := f.all()[random.IntN(5)]
			switch random.IntN(12) {
			case 0:
				f.edit(fmt.Sprint([]string{"good", "bad"}[random.IntN(2)], step))
			case 1:
				f.edit(f.state.StableRevision().Version)
			case 2:
				f.state = f.state.Resumed()
			case 3:
				f.pass(time.Duration(random.IntN(90)) * time.Minute)
			case 4:
				f.seen[name] = Observed{Unreachable: name != "a", Wanted: 2}
			default:
				f.seen[name] = rolling
				if r := f.state.Of(name); r.Number == f.state.Target().Number && !strings.HasPrefix(r.Version, "bad") {
					f.seen[name] = up
				}
			}
			f.advance()
			if i := slices.IndexFunc(f.all()[1:], func(name string) bool { return strings.HasPrefix(f.state.Of(name).Version, "bad") }); i >= 0 {
				t.Fatalf("seed %d, step %d: a bad version has spread: %s", seed, step, f.state)
			}
			if len(f.state.Revisions) > goodRevisions+len(f.all())+1 {
				t.Fatalf("seed %d: %d revisions are kept", seed, len(f.state.Revisions))
			}
		}
	}
}
