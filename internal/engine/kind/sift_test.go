package kind

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"sigs.k8s.io/randfill"
)

var protobufs = protobuf.NewSerializer(Scheme, Scheme)

func encoded(t *testing.T, kind string, obj runtime.Object) []byte {
	obj.GetObjectKind().SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind))
	answer, err := runtime.Encode(protobufs, obj)
	if err != nil {
		t.Fatal(err)
	}
	return answer
}

func trimmed(t *testing.T, answer []byte) runtime.Object {
	obj, err := runtime.Decode(protobufs, answer)
	if err != nil {
		t.Fatal(err)
	}
	switch obj := obj.(type) {
	case *corev1.Pod:
		new(Trimmer).Trim(obj, nil)
	case *corev1.PodList:
		for i := range obj.Items {
			new(Trimmer).Trim(&obj.Items[i], nil)
		}
	}
	return obj
}

func TestSiftTakesOnlyWhatTrimWould(t *testing.T) {
	for seed := range int64(100) {
		random := randfill.NewWithSeed(seed).NilChance(float64(seed%4)/4).NumElements(1, 2)
		for kind, obj := range map[string]runtime.Object{"Pod": &corev1.Pod{}, "PodList": &corev1.PodList{}} {
			random.Fill(obj)
			whole := encoded(t, kind, obj)
			sifted := Sift(slices.Clone(whole))
			if !reflect.DeepEqual(trimmed(t, sifted), trimmed(t, whole)) {
				t.Fatalf("seed %d: a sifted %s trims to something else", seed, kind)
			}
			if seed%4 == 0 && len(sifted) >= len(whole) {
				t.Fatalf("seed %d: nothing was cut from a full %s", seed, kind)
			}
		}
	}
}

func TestSiftLeavesOtherAnswers(t *testing.T) {
	managed := metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "someone"}}}
	pod := encoded(t, "Pod", &corev1.Pod{ObjectMeta: managed})
	for name, answer := range map[string][]byte{
		"another kind": encoded(t, "PodTemplate", &corev1.PodTemplate{ObjectMeta: managed}),
		"JSON":         []byte(`{"apiVersion":"v1","kind":"Pod"}`),
		"cut short":    pod[:len(pod)/2],
		"empty":        nil,
	} {
		if got := Sift(slices.Clone(answer)); !bytes.Equal(got, answer) {
			t.Errorf("%s: got %q, want %q", name, got, answer)
		}
	}
}
