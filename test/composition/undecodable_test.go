package composition

import (
	"context"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	kro "github.com/flyball-io/flyball/api/kro/v1alpha1"
	"github.com/flyball-io/flyball/internal/composition/convention"
	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/test/testbed"
)

func TestARevisionThatCannotBeDecodedIsNotIssuedAgain(t *testing.T) {
	s := newScene(t)
	p := start(t, config.CompositionSettings{})
	const body = "\n    spec: {a: string}"
	s.awaitReady(s.define("Garbled", body))
	p.Stop()

	// Under another release's CRD, a field may hold what flyball's Go type cannot.
	revisions := kro.CRDs()[1]
	setOrderSchema := func(schema string) error {
		patch := `[{"op":"replace","path":"/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/topologicalOrder","value":` + schema + `}]`
		_, err := s.Dynamic.Resource(kind.CustomResourceDefinition.Source().GroupVersionResource).
			Patch(t.Context(), revisions.Name, types.JSONPatchType, []byte(patch), metav1.PatchOptions{})
		return err
	}
	api := s.Dynamic.Resource(convention.Revision.Source().GroupVersionResource)
	setOrder := func(order string) error {
		_, err := api.Patch(context.Background(), "garbled-r00001", types.MergePatchType, []byte(`{"status":{"topologicalOrder":`+order+`}}`), metav1.PatchOptions{}, "status")
		return err
	}
	testbed.Must(t, setOrderSchema(`{"x-kubernetes-preserve-unknown-fields":true}`))
	testbed.Eventually(t, func() error { return setOrder("42") })
	t.Cleanup(func() { testbed.Must(t, setOrder("null")) })

	p = start(t, config.CompositionSettings{})
	p.AwaitProblem(t, "cannot decode garbled-r00001")
	s.awaitReady(s.define("BesideGarbled", body))
	oneRevision := func() error {
		list, err := api.List(t.Context(), metav1.ListOptions{LabelSelector: convention.DefinitionName + "=garbled"})
		testbed.Must(t, err)
		return testbed.Equal("revisions", len(list.Items), 1)
	}
	testbed.Consistently(t, 2*time.Second, oneRevision)

	// An edit waits too, and goes on once the revision can be read.
	s.define("Garbled", "\n    spec: {a: string, b: string}")
	testbed.Consistently(t, time.Second, oneRevision)
	testbed.Must(t, setOrder("null"))
	s.await("rgd/garbled", "{.status.lastIssuedRevision}", "2")
}
