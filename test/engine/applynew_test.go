package engine

import (
	"context"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/wire"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestApplyNewOnlyCreates(t *testing.T) {
	t.Parallel()
	bed := testbed.Shared(t)
	ns := bed.Namespace(t)
	bed.Apply(t, ns, "{apiVersion: v1, kind: ConfigMap, metadata: {name: taken}, data: {k: own}}")
	conn, err := wire.Dial(bed.REST)
	testbed.Must(t, err)
	var recorded []string
	dry := client.New(client.Options{Conn: conn, Record: func(_ context.Context, w client.Write) { recorded = append(recorded, w.Name) }})
	for _, c := range []*client.Client{dry, client.New(client.Options{Conn: conn})} {
		for _, name := range []string{"taken", "free"} {
			obj := &unstructured.Unstructured{Object: map[string]any{
				"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"namespace": ns, "name": name}, "data": map[string]any{"k": "new"},
			}}
			_, err := client.For(c, kind.Unstructured(kind.ConfigMap.Source().Resource)).ApplyNew(t.Context(), obj, "test")
			if name == "free" {
				testbed.Must(t, err)
			} else if !apierrors.IsConflict(err) {
				t.Errorf("for a taken name, dry: %t, the error is %v", c == dry, err)
			}
		}
	}
	if len(recorded) != 1 || recorded[0] != "free" {
		t.Errorf("the dry pass recorded %v", recorded)
	}
	for name, want := range map[string]string{"taken": "own", "free": "new"} {
		stored, err := bed.Client.CoreV1().ConfigMaps(ns).Get(t.Context(), name, metav1.GetOptions{})
		testbed.Must(t, err)
		testbed.Must(t, testbed.Equal(name, stored.Data["k"], want))
	}
}
