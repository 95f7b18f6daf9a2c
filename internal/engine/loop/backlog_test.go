package loop

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestBacklog(t *testing.T) {
	event := func(namespace, object, eventType, message string) *corev1.Event {
		return &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace}, InvolvedObject: corev1.ObjectReference{UID: types.UID(object)},
			Type: eventType, Message: message, Count: 1,
		}
	}
	for name, tt := range map[string]struct {
		others    int
		eventType string
		want      []string
	}{
		"a short backlog keeps each":        {crowded - 2, corev1.EventTypeNormal, []string{"1 a", "1 b"}},
		"a long one combines routine ones":  {crowded, corev1.EventTypeNormal, []string{"2 " + combinedPrefix + "b"}},
		"warnings are never combined":       {crowded, corev1.EventTypeWarning, []string{"1 a", "1 b"}},
		"a full one drops what has no room": {eventBacklog - 1, corev1.EventTypeWarning, []string{"1 a"}},
	} {
		var b backlog
		for i := range tt.others {
			b.add(event("doomed", fmt.Sprint(i), corev1.EventTypeNormal, ""))
		}
		b.add(event("kept", "set", tt.eventType, "a"))
		b.add(event("kept", "set", tt.eventType, "b"))
		dropped := b.abandon("doomed")
		var got []string
		for e := b.take(); e != nil; e = b.take() {
			got = append(got, fmt.Sprint(e.Count, " ", e.Message))
		}
		if diff := cmp.Diff(tt.want, got); diff != "" || dropped != tt.others || len(b.newest) > 0 {
			t.Errorf("%s: dropped %d, remembers %d, (-want +got):\n%s", name, dropped, len(b.newest), diff)
		}
	}
}
