package devicetaint

import (
	"math"
	"testing"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestDeadline(t *testing.T) {
	added := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	taint := resourcev1.DeviceTaint{Key: "hot", Value: "very", Effect: resourcev1.DeviceTaintEffectNoExecute, TimeAdded: &metav1.Time{Time: added}}
	type tolerations = []resourcev1.DeviceToleration
	limited := func(seconds int64) resourcev1.DeviceToleration {
		return resourcev1.DeviceToleration{Key: "hot", Value: "very", Effect: taint.Effect, TolerationSeconds: &seconds}
	}
	tests := []struct {
		name        string
		tolerations tolerations
		at          time.Time
		evicts      bool
	}{
		{"none evicts at once", nil, time.Time{}, true},
		{"another value does not help", tolerations{{Key: "hot", Value: "mildly"}}, time.Time{}, true},
		{"another effect does not help", tolerations{{Key: "hot", Value: "very", Effect: resourcev1.DeviceTaintEffectNoSchedule}}, time.Time{}, true},
		{"the shortest limit counts", tolerations{limited(60), limited(5)}, added.Add(5 * time.Second), true},
		{"no limit outranks any", tolerations{limited(5), {Operator: resourcev1.DeviceTolerationOpExists}}, time.Time{}, false},
		{"a huge limit does not wrap round", tolerations{limited(math.MaxInt64)}, added.Add(time.Duration(math.MaxInt64).Truncate(time.Second)), true},
	}
	for _, tt := range tests {
		if at, evicts := deadline(taint, tt.tolerations); !at.Equal(tt.at) || evicts != tt.evicts {
			t.Errorf("%s: got %v, %t; want %v, %t", tt.name, at, evicts, tt.at, tt.evicts)
		}
	}
}
