package unknown

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protowire"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/randfill"
	"sigs.k8s.io/yaml"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func read[T any](t *testing.T, text string) *T {
	t.Helper()
	data, obj := must(yaml.YAMLToJSON([]byte(text))), new(T)
	if err := utiljson.Unmarshal(data, obj); err != nil {
		t.Fatal(err)
	}
	if err := Keep(data, obj); err != nil {
		t.Fatal(err)
	}
	return obj
}

func wantJSON(t *testing.T, got []byte, want string) {
	t.Helper()
	if diff := cmp.Diff(must(parse(must(yaml.YAMLToJSON([]byte(want))))), must(parse(got))); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestUnknownFieldsSurviveAnEdit(t *testing.T) {
	for name, c := range map[string]struct {
		before string
		edit   func(*corev1.PodSpec)
		after  string
	}{
		"empty, false and large values stay": {
			before: "{containers: [], a: {}, b: false, c: 9007199254740993}",
			edit:   func(s *corev1.PodSpec) { s.Hostname = "h" },
			after:  "{containers: [], a: {}, b: false, c: 9007199254740993, hostname: h}",
		},
		"a changed item is found by its key": {
			before: "{containers: [], hostAliases: [{ip: a, new: 1}, {ip: b, new: 2}]}",
			edit:   func(s *corev1.PodSpec) { s.HostAliases = []corev1.HostAlias{{IP: "b", Hostnames: []string{"h"}}} },
			after:  "{containers: [], hostAliases: [{ip: b, hostnames: [h], new: 2}]}",
		},
		"an equal item comes before one of the same key": {
			before: "{containers: [], hostAliases: [{ip: a, new: 1}]}",
			edit: func(s *corev1.PodSpec) {
				s.HostAliases = []corev1.HostAlias{{IP: "a", Hostnames: []string{"h"}}, {IP: "a"}}
			},
			after: "{containers: [], hostAliases: [{ip: a, hostnames: [h]}, {ip: a, new: 1}]}",
		},
		"items that differ only in unknown fields keep their order": {
			before: "{containers: [], tolerations: [{}, {new: 1}, {new: 2}]}",
			edit:   func(s *corev1.PodSpec) { s.Tolerations = append([]corev1.Toleration{{Key: "k"}}, s.Tolerations...) },
			after:  "{containers: [], tolerations: [{key: k}, {}, {new: 1}, {new: 2}]}",
		},
		"a new item takes nothing from the one that it replaces": {
			before: "{containers: [], tolerations: [{key: a, new: 1}]}",
			edit:   func(s *corev1.PodSpec) { s.Tolerations[0].Key = "b" },
			after:  "{containers: [], tolerations: [{key: b}]}",
		},
		"what is removed takes its unknown fields along": {
			before: "{containers: [], securityContext: {new: 1}}",
			edit:   func(s *corev1.PodSpec) { s.SecurityContext = nil },
			after:  "{containers: []}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			template := read[corev1.PodTemplateSpec](t, "{metadata: {selfLink: mine}, spec: "+c.before+"}")
			c.edit(&template.Spec)
			wantJSON(t, must(Marshal(template)), "{metadata: {selfLink: mine}, spec: "+c.after+"}")
		})
	}
}

func TestTemplatesAreEqualOnlyIfTheirUnknownFieldsAre(t *testing.T) {
	d := read[appsv1.Deployment](t, "{spec: {other: 1, template: {spec: {a: 1, b: 2}}}}")
	for spec, want := range map[string]bool{"{b: 2, a: 1}": true, "{a: 1, b: 2, c: null}": true, "{a: 1, b: 3}": false, "{}": false} {
		rs := read[appsv1.ReplicaSet](t, "{spec: {template: {spec: "+spec+"}}}")
		if got := equality.Semantic.DeepEqual(d.Spec.Template, rs.Spec.Template); got != want {
			t.Errorf("%s: equal is %v", spec, got)
		}
	}
}

func TestInheritTakesMetadataAndSpec(t *testing.T) {
	template := read[corev1.PodTemplateSpec](t, "{metadata: {a: 1, selfLink: mine}, spec: {containers: [], b: 2}, c: 3}")
	pod := &corev1.Pod{Spec: template.Spec}
	Inherit(pod, template)
	wantJSON(t, must(Marshal(pod)), "{metadata: {a: 1}, spec: {containers: [], b: 2}, status: {}}")
}

func TestAMergePatchGainsOnlyWhatItsListsWouldLose(t *testing.T) {
	pod := read[corev1.Pod](t, "{metadata: {a: 1, ownerReferences: [{uid: u, b: 2}]}, spec: {c: 3}}")
	patch := must(MergePatch(pod, []byte(`{"metadata":{"ownerReferences":[{"uid":"v"},{"uid":"u"}]}}`)))
	wantJSON(t, patch, "{metadata: {ownerReferences: [{uid: v}, {uid: u, b: 2}]}}")
}

type protobufObject interface {
	runtime.Object
	Marshal() ([]byte, error)
}

// nest wraps protobuf in the fields of these numbers, the first outermost.
func nest(data []byte, numbers ...protowire.Number) []byte {
	if len(numbers) == 0 {
		return data
	}
	return protowire.AppendBytes(protowire.AppendTag(nil, numbers[0], protowire.BytesType), nest(data, numbers[1:]...))
}

func answer(object []byte) []byte { return append([]byte("k8s\x00"), nest(object, 2)...) }

// filled returns an object in which every field is set, down to some depth.
func filled(t reflect.Type, seed int64) (protobufObject, bool) {
	obj, ok := reflect.New(t).Interface().(protobufObject)
	if ok {
		noObject := func(e *runtime.RawExtension, _ randfill.Continue) { e.Raw = []byte("{}") }
		depth := 24
		if t.PkgPath() == reflect.TypeFor[apiextensionsv1.JSON]().PkgPath() {
			depth = 11 // A schema contains schemas.
		}
		randfill.NewWithSeed(seed).NilChance(0).NumElements(1, 1).MaxDepth(depth).Funcs(noObject).Fill(obj)
	}
	return obj, ok
}

func TestScanFindsNothingInAnyKnownType(t *testing.T) {
	types := []reflect.Type{reflect.TypeFor[apiextensionsv1.CustomResourceDefinition](), reflect.TypeFor[metav1.PartialObjectMetadataList]()}
	for _, known := range scheme.Scheme.AllKnownTypes() {
		types = append(types, known)
	}
	scanned := 0
	for seed, known := range types {
		if obj, ok := filled(known, int64(seed)); ok {
			scanned++
			if Scan(answer(must(obj.Marshal())), obj) {
				t.Errorf("%s has a field that is not known", known)
			}
		}
	}
	if scanned < 200 {
		t.Errorf("only %d types were scanned", scanned)
	}
}

func TestScan(t *testing.T) {
	for name, c := range map[string]struct {
		obj  runtime.Object
		path []protowire.Number
		want bool
	}{
		"in a template's container":       {&appsv1.Deployment{}, []protowire.Number{2, 3, 2, 2}, true},
		"in an item of a list":            {&appsv1.DeploymentList{Items: make([]appsv1.Deployment, 1)}, []protowire.Number{2, 2}, true},
		"in the head of a list":           {&appsv1.DeploymentList{}, []protowire.Number{1}, false},
		"in a pod's container":            {&corev1.Pod{}, []protowire.Number{2, 2}, false},
		"in a pod's claim template":       {&corev1.Pod{}, []protowire.Number{2, 1, 2, 29, 1, 2}, true},
		"in a listed node's taint":        {&corev1.NodeList{Items: make([]corev1.Node, 1)}, []protowire.Number{2, 2, 5}, true},
		"in a listed node's other fields": {&corev1.NodeList{}, []protowire.Number{2, 3}, false},
	} {
		t.Run(name, func(t *testing.T) {
			got := Scan(answer(nest(nil, append(c.path, 900)...)), c.obj)
			marked := bytes.Contains(must(json.Marshal(c.obj)), []byte(missedMark))
			if got != c.want || marked != c.want {
				t.Errorf("found is %v and marked is %v", got, marked)
			}
		})
	}
}

func TestWatchedPathsExist(t *testing.T) {
	for known, paths := range watched {
		for _, path := range paths {
			at := known
			for name := range strings.SplitSeq(path, ".") {
				f, ok := at.FieldByName(name)
				if !ok {
					t.Fatalf("%s has no %s", known, path)
				}
				if at = f.Type; at.Kind() == reflect.Slice {
					at = at.Elem()
				}
			}
		}
	}
}
