package why

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/flyball-io/flyball/internal/cli/why/diagnosis"
)

// web is a set of findings that lead to each other, by name.
type web struct {
	findings map[string]diagnosis.Finding
	examined map[string]int
}

func (w web) examine(_ context.Context, lead diagnosis.Lead) diagnosis.Finding {
	w.examined[lead.Name]++
	return w.findings[lead.Name]
}

func (web) checkController(_ context.Context, _ string, f diagnosis.Finding) diagnosis.Finding {
	f.Causes = append(f.Causes, diagnosis.Finding{Subject: f.Controller, State: diagnosis.Waiting, Message: "is off"})
	return f
}

func lead(name string) diagnosis.Lead {
	return diagnosis.Lead{Ref: diagnosis.Ref{Kind: "K", Name: name}}
}

func finding(state diagnosis.State, message string, leads ...string) diagnosis.Finding {
	f := diagnosis.Finding{State: state, Message: message, Advice: "mend it"}
	for _, name := range leads {
		f.Leads = append(f.Leads, lead(name))
	}
	return f
}

func TestWalk(t *testing.T) {
	const healthy, waiting, unknown = diagnosis.Healthy, diagnosis.Waiting, diagnosis.Unknown
	type findings = map[string]diagnosis.Finding
	controlled := finding(waiting, "slow", "b")
	controlled.Controller = "some-controller"
	unreplaced := controlled
	unreplaced.AlwaysCheckController = true
	passive := finding(waiting, "waits for its user")
	passive.Passive = true
	for _, tt := range []struct {
		name     string
		findings findings
		want     string
	}{
		{"healthy is one line", findings{"a": finding(healthy, "fine", "b"), "b": finding(healthy, "fine")}, "K/a is healthy: fine\n"},
		{"only the last cause advises", findings{"a": finding(waiting, "slow", "b"), "b": finding(waiting, "stuck")},
			"K/a is waiting: slow\n└─ K/b: stuck\n   → mend it\n"},
		{"a cause outranks a good status", findings{"a": finding(healthy, "fine", "b"), "b": finding(waiting, "stuck")},
			"K/a is waiting: fine, but something under it is not healthy\n└─ K/b: stuck\n   → mend it\n"},
		{"unread is not healthy", findings{"a": finding(healthy, "fine", "b"), "b": finding(unknown, "forbidden")},
			"K/a is unknown: fine, but not all of it could be checked\n└─ K/b: unknown: forbidden\n   → mend it\n"},
		{"like siblings are one, and the known go first",
			findings{"a": finding(waiting, "slow", "u", "x1", "x2"), "u": finding(unknown, "forbidden"), "x1": finding(waiting, "x1 stuck"), "x2": finding(waiting, "x2 stuck")},
			"K/a is waiting: slow\n├─ K/x1 and 1 more like it: x1 stuck\n│  → mend it\n└─ K/u: unknown: forbidden\n   → mend it\n"},
		{"the controller is asked after when nothing else is a cause", findings{"a": controlled, "b": passive},
			"K/a is waiting: slow\n└─ some-controller: is off\n"},
		{"and not otherwise", findings{"a": controlled, "b": finding(waiting, "stuck")}, "K/a is waiting: slow\n└─ K/b: stuck\n   → mend it\n"},
		{"unless the cause is past", findings{"a": unreplaced, "b": finding(diagnosis.Failed, "evicted")},
			"K/a is waiting: slow\n├─ K/b: evicted\n│  → mend it\n└─ some-controller: is off\n"},
		{"a healthy cycle is healthy", findings{"a": finding(healthy, "fine", "b"), "b": finding(healthy, "fine", "a")}, "K/a is healthy: fine\n"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			if got := Text(tidy(newWalk(web{tt.findings, map[string]int{}}).follow(t.Context(), lead("a"))), false); got != tt.want {
				t.Errorf("got\n%swant\n%s", got, tt.want)
			}
		})
	}
}

func TestAnyWebGivesAShortSafeAnswer(t *testing.T) {
	const secret = "pass\"word"
	pieces := []string{"word", "\n", "\x1b[2J", "\u202e", "\xff", secret, fmt.Sprintf("%q", secret), strings.Repeat("é", 400)}
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		w, size := web{map[string]diagnosis.Finding{}, map[string]int{}}, 1+random.IntN(60)
		for i := range size {
			state := []diagnosis.State{diagnosis.Healthy, diagnosis.Waiting, diagnosis.Failed, diagnosis.Unknown}[random.IntN(4)]
			f := finding(state, pieces[random.IntN(len(pieces))]+pieces[random.IntN(len(pieces))])
			for range random.IntN(8) {
				f.Leads = append(f.Leads, lead(fmt.Sprint(random.IntN(size))))
			}
			if i == 0 {
				f.Secrets = []string{secret}
			}
			w.findings[fmt.Sprint(i)] = f
		}
		answer := tidy(newWalk(w).follow(t.Context(), lead("0")))
		for name, times := range w.examined {
			if times > 1 {
				t.Fatalf("seed %d: %s was examined %d times", seed, name, times)
			}
			if answer.State == diagnosis.Healthy && w.findings[name].State != diagnosis.Healthy {
				t.Fatalf("seed %d: healthy, although %s is not", seed, name)
			}
		}
		lines := strings.Split(Text(answer, false), "\n")
		if most := 3 * (mostFindings + 2*mostDepth); len(lines) > most {
			t.Fatalf("seed %d: %d lines, more than %d", seed, len(lines), most)
		}
		if i := slices.IndexFunc(lines, func(line string) bool {
			return len(line) > 2*longestText || strings.Contains(line, "pass") || strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsGraphic(r) })
		}); i >= 0 {
			t.Fatalf("seed %d: %q", seed, lines[i])
		}
	}
}

func TestColorChangesNoWord(t *testing.T) {
	f := finding(diagnosis.Waiting, "slow").Of(lead("a").Ref)
	const want = "\x1b[1mK/a\x1b[0m \x1b[33mis waiting\x1b[0m: slow\n\x1b[36m→ mend it\x1b[0m\n"
	if got := Text(f, true); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
