package kinds

import (
	"math/rand/v2"
	"testing"
	"time"
)

func annotated(annotations map[string]string, replicas int64) *Object {
	obj := &Object{Object: map[string]any{"spec": map[string]any{"replicas": replicas}}}
	obj.SetAnnotations(annotations)
	return obj
}

func TestSameIntent(t *testing.T) {
	for name, tt := range map[string]struct {
		digest, stamp string
		replicas      int64
		scaled, want  bool
	}{
		"unchanged":                       {digest: "d", stamp: "7/3", replicas: 3, want: true},
		"other content":                   {digest: "e", stamp: "7/3", replicas: 3},
		"the hub gave other replicas":     {digest: "d", stamp: "7/5", replicas: 3},
		"the hub gave none":               {digest: "d", stamp: "7", replicas: 0},
		"the member changed the replicas": {digest: "d", stamp: "7/3", replicas: 9, want: true},
		"an autoscaler sets them":         {digest: "d", stamp: "7", replicas: 9, scaled: true, want: true},
		"no stamp":                        {digest: "d", replicas: 3, want: true},
		"no stamp and other replicas":     {digest: "d", replicas: 4},
	} {
		have := annotated(map[string]string{DigestAnnotation: tt.digest, StampAnnotation: tt.stamp}, tt.replicas)
		if got := SameIntent(have, annotated(map[string]string{DigestAnnotation: "d"}, 3), tt.scaled); got != tt.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestUnreadableRevisionsCountAsNone(t *testing.T) {
	for _, text := range []string{"", "x", "-1", "9223372036854775807", `{"first":9223372036854775807}`, `{"members":{"a":"1"}}`} {
		obj := annotated(map[string]string{StampAnnotation: text, RevisionsAnnotation: text}, 0)
		if revision, revisions := RevisionOf(obj), RevisionsOf(obj).String(); revision != 0 || revisions != "" {
			t.Errorf("%q gives %d and %q", text, revision, revisions)
		}
	}
}

func TestSupersedingHoldsWhateverTheClockSays(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		old := Revisions{First: random.Int64N(100), Held: "x"}.With("a", random.Int64N(100))
		seen := random.Int64N(100)
		next := old.Superseding(seen, time.UnixMilli(random.Int64N(100)))
		stored := RevisionsOf(annotated(map[string]string{RevisionsAnnotation: next.String()}, 0))
		for _, member := range []string{"a", "b"} {
			if stored.Of(member) <= max(seen, old.Of(member)) || stored.Held != "" {
				t.Fatalf("%v does not supersede %v and %d", stored, old, seen)
			}
		}
	}
}
