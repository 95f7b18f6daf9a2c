package definition

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"

	kro "github.com/flyball-io/flyball/api/kro/v1alpha1"
	"github.com/flyball-io/flyball/internal/composition/convention"
	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/metrics"
)

var (
	issued    = metrics.New.NewCounterVec(prometheus.CounterOpts{Name: "rgd_graph_revision_issue_total", Help: "Revisions issued, by reason."}, []string{"reason"})
	collected = metrics.New.NewCounter(prometheus.CounterOpts{Name: "rgd_graph_revision_gc_deleted_total", Help: "Old revisions deleted."})
)

// normalised is the spec's JSON, without what does not count as a change: formatting, and the order of
// resources, readyWhen and includeWhen.
func normalised(spec kro.DefinitionSpec) string {
	spec.Resources = slices.Clone(spec.Resources)
	slices.SortStableFunc(spec.Resources, func(a, b kro.Resource) int { return strings.Compare(a.ID, b.ID) })
	for i, r := range spec.Resources {
		spec.Resources[i].ReadyWhen = slices.Sorted(slices.Values(r.ReadyWhen))
		spec.Resources[i].IncludeWhen = slices.Sorted(slices.Values(r.IncludeWhen))
	}
	// It was decoded from JSON, so none of these can fail.
	data, _ := json.Marshal(spec)
	var plain any
	_ = utiljson.Unmarshal(data, &plain)
	data, _ = json.Marshal(plain)
	return string(data)
}

func revisionName(definition string, number int64) string {
	suffix := fmt.Sprintf("-r%05d", number)
	if len(definition)+len(suffix) > validation.DNS1123SubdomainMaxLength {
		h := fnv.New32a()
		h.Write([]byte(definition))
		suffix += fmt.Sprintf("-%08x", h.Sum32())
		definition = strings.TrimRight(definition[:validation.DNS1123SubdomainMaxLength-len(suffix)], ".")
	}
	return definition + suffix
}

func (p *pass) ownerReference() metav1.OwnerReference {
	gvk := convention.Definition.Source().GroupVersionKind()
	return metav1.OwnerReference{APIVersion: gvk.GroupVersion().String(), Kind: gvk.Kind, Name: p.definition.Name, UID: p.definition.UID, Controller: new(true)}
}

// ensureRevision returns the revision for the definition's spec, and issues it if there is none.
func (p *pass) ensureRevision(ctx context.Context, crd metav1.Object) (*kro.GraphRevision, error) {
	d := p.definition
	spec := normalised(d.Spec)
	number := d.Status.LastIssuedRevision + 1
	reason := "no_revision"
	if len(p.history) > 0 {
		newest := p.history[0]
		// The generation decides too, in case the revisions' CRD is older and drops a field of the spec.
		sameGeneration := metav1.IsControlledBy(newest, d) && newest.Spec.Snapshot.Generation == d.Generation
		same := sameGeneration || normalised(newest.Spec.Snapshot.Spec) == spec
		if same && newest.DeletionTimestamp == nil && newest.Spec.Revision >= d.Status.LastIssuedRevision {
			return newest, nil
		}
		number = max(number, newest.Spec.Revision+1)
		reason = "spec_changed"
	}
	h := fnv.New64a()
	h.Write([]byte(spec))
	revision, err := client.For(p.env.Client, convention.Revision).Create(ctx, &kro.GraphRevision{
		TypeMeta: metav1.TypeMeta{APIVersion: convention.Revision.Source().GroupVersion().String(), Kind: convention.Revision.Source().Kind},
		ObjectMeta: metav1.ObjectMeta{
			Name: revisionName(d.Name, number), Finalizers: []string{convention.Finalizer}, OwnerReferences: []metav1.OwnerReference{p.ownerReference()},
			Labels: map[string]string{
				convention.Owned: "true", convention.Version: convention.KroVersion,
				convention.DefinitionName: convention.LabelValue(d.Name), convention.RevisionHash: fmt.Sprintf("%016x", h.Sum64()),
			},
			Annotations: map[string]string{convention.IssuedFor: string(crd.GetUID()) + "/" + crd.GetResourceVersion()},
		},
		Spec: kro.RevisionSpec{Revision: number, Snapshot: kro.Snapshot{Name: d.Name, Generation: d.Generation, Spec: d.Spec}},
	})
	if err != nil {
		err = fmt.Errorf("issue revision %d: %w", number, err)
		p.conditions.Set(revisionsResolved, metav1.ConditionFalse, "Failed", err.Error())
		p.conditions.Set(controllerReady, metav1.ConditionFalse, "FailedToStart", err.Error())
		return nil, err
	}
	issued.WithLabelValues(reason).Inc()
	loop.Log(ctx).Info("issued revision", "revision", number)
	p.history = slices.Insert(p.history, 0, revision)
	return revision, nil
}

// tidyRevisions deletes the revisions past those that are kept, and adopts those of an earlier definition of the same name.
func (p *pass) tidyRevisions(ctx context.Context) error {
	api := client.For(p.env.Client, convention.Revision)
	for i, revision := range p.history {
		var err error
		switch {
		case revision.DeletionTimestamp != nil:
		case p.KeptRevisions > 0 && i >= p.KeptRevisions:
			err = api.Delete(ctx, revision)
			if err == nil {
				collected.Inc()
			}
		case !metav1.IsControlledBy(revision, p.definition):
			_, err = api.Edit(ctx, revision, func(r *kro.GraphRevision) { r.OwnerReferences = []metav1.OwnerReference{p.ownerReference()} })
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("tidy revision %s: %w", revision.Name, err)
		}
	}
	return nil
}
