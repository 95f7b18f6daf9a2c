package why_test

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestDeletion(t *testing.T) {
	s := newScene(t)
	s.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: held, finalizers: [example.com/backup]}}`)
	testbed.Must(t, s.Client.CoreV1().Namespaces().Delete(t.Context(), s.ns, metav1.DeleteOptions{}))
	s.why("ns/"+s.ns, held, "terminating since", "finalizer kubernetes", "namespace-controller: nobody runs it")

	run(t, s.Bed, new(config.Config), "namespace-controller")
	s.why("ns/"+s.ns, held, "finalizer kubernetes: belongs to namespace-controller", "ConfigMap/held: terminating",
		"finalizer example.com/backup: was added by test", "→ see that the controller of example.com runs", "edit configmap/held")

	cycle := newScene(t)
	const owned = `{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: %s, uid: %s, blockOwnerDeletion: true}]}}`
	a := cycle.Apply(t, cycle.ns, `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}`)[0]
	b := cycle.Apply(t, cycle.ns, fmt.Sprintf(owned, "b", "a", a.GetUID()))[0]
	cycle.apply(fmt.Sprintf(owned, "a", "b", b.GetUID()))
	foreground := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)}
	testbed.Must(t, s.Client.CoreV1().ConfigMaps(cycle.ns).Delete(t.Context(), "a", foreground))
	cycle.why("cm/a", held, "finalizer foregroundDeletion", "waits for ConfigMap/b to go", "garbage-collector-controller: nobody runs it")
	testbed.Must(t, s.Client.CoreV1().ConfigMaps(cycle.ns).Delete(t.Context(), "b", foreground))
	cycle.why("cm/a", held, "ConfigMap/b: terminating", "ConfigMap/a: is also above")

	empty := newScene(t)
	empty.apply(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.gone.example.com},
  spec: {group: gone.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: default, name: absent}}}`)
	empty.why("widgets.gone.example.com/any", unknown, "gone.example.com/v1 does not say which kinds it has", "flyball why apiservice/v1.gone.example.com")
	empty.why("widgets.other.example.com/any", mistaken, `unknown kind "widgets.other.example.com"`+"\n")
	testbed.Must(t, s.Client.CoreV1().Namespaces().Delete(t.Context(), empty.ns, metav1.DeleteOptions{}))
	empty.why("namespace/"+empty.ns, held, "API gone.example.com/v1: cannot be listed", "APIService/v1.gone.example.com: Available is False: ServiceNotFound", "delete the APIService")
}
