package dns

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

const (
	me     owner  = "hub-1"
	global string = "web.shop.fed.svc.example.com"
)

func set(t zone.Type, values ...string) zone.Set {
	return zone.Set{Name: global, Type: t, TTL: ttl, Values: values}
}

func text(label, value string) zone.Set {
	return zone.Set{Name: label + "." + global, Type: zone.TXT, TTL: ttl, Values: []string{value}}
}

func TestSteps(t *testing.T) {
	type sets = []zone.Set
	a, other, cname := set(zone.A, "192.0.2.1"), set(zone.A, "192.0.2.2"), set(zone.CNAME, "up")
	// These spell out the stored format.
	mine := text("_flyball-a", "heritage=flyball,owner=hub-1")
	alias := zone.Set{Name: global, Type: zone.A, Special: true}
	for _, tt := range []struct {
		name       string
		have, want sets
		steps      []string
		blocked    bool
	}{
		{"the mark comes first", nil, sets{a}, []string{"+_flyball-a.P TXT heritage=flyball,owner=hub-1", "+P A 192.0.2.1"}, false},
		{"settled", sets{mine, a}, sets{a}, nil, false},
		{"a later release's fields are ignored", sets{text("_flyball-a", "heritage=flyball,more=1,owner=hub-1"), a}, sets{a}, nil, false},
		{"drift is repaired", sets{mine, other}, sets{a}, []string{"~P A 192.0.2.1"}, false},
		{"the mark goes last", sets{mine, a}, nil, []string{"-P A 192.0.2.1", "-" + show(mine)}, false},
		{"a swap", sets{mine, a}, sets{cname}, []string{"+_flyball-cname.P TXT heritage=flyball,owner=hub-1", "-P A 192.0.2.1", "+P CNAME up", "-" + show(mine)}, false},
		{"equal values do not make a record ours", sets{a}, sets{a}, nil, true},
		{"another hub's", sets{text("_flyball-a", "heritage=flyball,owner=hub-10"), other}, sets{a}, nil, true},
		{"another hub's mark alone", sets{text("_flyball-cname", "heritage=flyball,owner=hub-2")}, sets{a}, nil, true},
		{"another's address of the other family", sets{set(zone.AAAA, "2001:db8::1")}, sets{a}, nil, true},
		{"another's AAAA stays when our A goes", sets{mine, a, set(zone.AAAA, "2001:db8::1")}, nil, []string{"-P A 192.0.2.1", "-" + show(mine)}, false},
		{"an alias is never ours", sets{mine, alias}, sets{a}, []string{"-" + show(mine)}, true},
		{"addresses go beside another's TXT", sets{mine, set(zone.TXT, "v=spf1")}, sets{a}, []string{"+P A 192.0.2.1"}, false},
		{"dead addresses go even if no CNAME can follow", sets{mine, a, set(zone.TXT, "v=spf1")}, sets{cname}, []string{"-P A 192.0.2.1", "-" + show(mine)}, true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			steps, problem := me.steps(global, tt.have, tt.want)
			var got []string
			for _, step := range steps {
				sign := "~"
				if step.Old == nil {
					sign = "+"
				} else if step.New == nil {
					sign = "-"
				}
				got = append(got, sign+show(*step.Subject()))
			}
			if diff := cmp.Diff(tt.steps, got); diff != "" || (problem != "") != tt.blocked {
				t.Errorf("problem %q; steps (-want +got):\n%s", problem, diff)
			}
		})
	}
}

func mirrorOf(t *testing.T, sets ...zone.Set) *zoneCache {
	t.Helper()
	m := newZoneCache()
	if err := m.reload(func() ([]zone.Set, error) { return sets, nil }); err != nil {
		t.Fatal(err)
	}
	return m
}

func content(m *zoneCache) []zone.Set {
	held, _ := m.of(web)
	return held[global]
}

func TestChangesThatStopAnywhereStrandNothingAndSpareOthers(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	desired := [][]zone.Set{nil, {set(zone.A, "192.0.2.1")}, {set(zone.A, "192.0.2.2"), set(zone.AAAA, "2001:db8::1")}, {set(zone.CNAME, "up")}}
	others := []zone.Set{set(zone.TXT, "theirs"), set(zone.A, "theirs"), set(zone.AAAA, "theirs"), set(zone.CNAME, "theirs"), text("_flyball-a", "theirs")}
	for range 1000 {
		var foreign []zone.Set
		if i := r.IntN(2 * len(others)); i < len(others) {
			foreign = others[i : i+1]
		}
		m := mirrorOf(t, foreign...)
		for range 5 {
			want := desired[r.IntN(len(desired))]
			steps, _ := me.steps(global, content(m), want)
			taken := r.IntN(len(steps) + 1)
			m.noteApplied(steps[:taken])
			if again, _ := me.steps(global, content(m), want); len(again) != len(steps)-taken {
				t.Fatalf("%d steps remain after %d of %d", len(again), taken, len(steps))
			}
			here := slices.DeleteFunc(slices.Clone(content(m)), func(s zone.Set) bool { return s.Name != global })
			if len(here) > 1 && slices.ContainsFunc(here, func(s zone.Set) bool { return s.Type == zone.CNAME }) {
				t.Fatalf("a CNAME shares its name: %v", here)
			}
		}
		steps, _ := me.steps(global, content(m), nil)
		if m.noteApplied(steps); !slices.EqualFunc(content(m), foreign, zone.Set.Same) {
			t.Fatalf("left %v, want %v", content(m), foreign)
		}
	}
}

func TestAReadingDoesNotUndoWhatHappenedDuringIt(t *testing.T) {
	old, current := set(zone.A, "192.0.2.1"), set(zone.A, "192.0.2.2")
	m := mirrorOf(t, old)
	early, late := "web.shop.fed.svc.early", "web.shop.fed.svc.late"
	m.markUnknown(early)
	if err := m.reload(func() ([]zone.Set, error) { return nil, errors.New("down") }); err == nil || len(content(m)) != 1 || !m.unknown[early] {
		t.Fatalf("a failed reading gave %v and left %v", err, content(m))
	}
	err := m.reload(func() ([]zone.Set, error) {
		m.noteApplied([]zone.Step{{Old: &old, New: &current}})
		m.markUnknown(late)
		return []zone.Set{old}, nil
	})
	if _, unknown := m.of(web); err != nil || !slices.EqualFunc(content(m), []zone.Set{current}, zone.Set.Same) || strings.Join(unknown, " ") != late {
		t.Errorf("got %v, doubting %v: %v", content(m), unknown, err)
	}
}
