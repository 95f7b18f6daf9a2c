package kro

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/component-base/featuregate"

	"github.com/flyball-io/flyball/internal/engine/claim"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/manager"
)

const leaseName = "controller.kro.run"

// kro's feature gates.
const (
	omitGate    = "CELOmitFunction"
	eventsGate  = "InstanceConditionEvents"
	metricsGate = "InstanceConditionMetrics"
)

// podNamespace is empty outside a pod.
func podNamespace() string {
	text, _ := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
	return strings.TrimSpace(string(text))
}

// translate returns the process that the flags describe, but for its connection and its log.
func (o *options) translate(podNamespace string) (p manager.Process, err error) {
	config := &manager.Config{Slices: []manager.SliceConfig{{Name: name, Controllers: []string{string(loop.Composition)}}}}
	if config.Composition, err = o.settings(); err != nil {
		return p, err
	}
	if p.Slice, err = config.Slice(name); err != nil {
		return p, err
	}
	p.IgnoreAPIServices = true // The chart's aggregated role has no right to them.
	p.Remedy = "run under a role of kro's chart, or grant what `flyball rbac --controllers=composition` prints"
	if o.given(qpsFlag, burstFlag) && o.qps > 0 {
		p.QPS, p.Burst = float32(o.qps), o.burst
	}
	return p, o.addElection(&p.Options, cmp.Or(o.electionNamespace, podNamespace))
}

func (o *options) settings() (manager.CompositionSettings, error) {
	alpha := featuregate.FeatureSpec{PreRelease: featuregate.Alpha}
	gates := featuregate.NewFeatureGate()
	if err := cmp.Or(gates.Add(map[featuregate.Feature]featuregate.FeatureSpec{omitGate: alpha, eventsGate: alpha, metricsGate: alpha}), gates.Set(o.gates)); err != nil {
		return manager.CompositionSettings{}, fmt.Errorf("--feature-gates: %w", err)
	}
	var faults []error
	within := func(flag string, value, least, most int) int {
		if value < least || value > most {
			faults = append(faults, fmt.Errorf("--%s must be between %d and %d", flag, least, most))
		}
		return value
	}
	workers := func(flag string, value int) uint16 {
		if !o.given(flag) {
			return 0
		}
		return uint16(within(flag, value, 0, math.MaxUint16))
	}
	s := manager.CompositionSettings{
		DefinitionWorkers:       workers(definitionWorkersFlag, o.definitionWorkers),
		RevisionWorkers:         workers(revisionWorkersFlag, o.revisionWorkers),
		InstanceWorkers:         workers(instanceWorkersFlag, o.instanceWorkers),
		AllowCRDDeletion:        o.deleteCRDs,
		MaxRevisions:            cmp.Or(o.revisions, -1),
		MaxCollectionSize:       uint32(within(collectionFlag, o.collection, 1, math.MaxInt32)),
		MaxCollectionDimensions: uint32(within(dimensionsFlag, o.dimensions, 1, math.MaxInt32)),
		AllowOmit:               gates.Enabled(omitGate),
		ConditionEvents:         gates.Enabled(eventsGate),
		ConditionMetrics:        gates.Enabled(metricsGate),
	}
	if o.given(retryFlag) {
		s.RetryInterval.Duration = max(o.retryInterval, 0)
	}
	return s, cmp.Or(faults...)
}

// addElection makes kro's Lease the incumbent's, and gives the process's own the same pace.
func (o *options) addElection(opts *loop.Options, namespace string) error {
	if namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0 {
		return fmt.Errorf("--leader-election-namespace: %q cannot name a namespace", namespace)
	}
	// That is the one namespace in which any role for kro has rights to Leases.
	opts.LeaseNamespace, opts.Incumbents, opts.Timing = namespace, map[string]claim.Incumbent{}, claim.IncumbentTiming
	opts.Duties = nil // The real program would run just what these flags choose.
	if !o.elect {
		return nil
	}
	switch err := o.election.Validate(); {
	case namespace == "":
		return errors.New("outside a pod, --leader-elect needs --leader-election-namespace")
	case err != nil:
		return fmt.Errorf("--leader-election-retry-period, --leader-election-renew-deadline and --leader-election-lease-duration: %w", err)
	case o.election.Duration < time.Second:
		return errors.New("--leader-election-lease-duration must be at least 1s")
	}
	opts.Timing = o.election
	for _, c := range opts.Controllers {
		opts.Incumbents[c.Name] = claim.Incumbent{Namespace: namespace, Name: leaseName, Timing: o.election}
	}
	return nil
}
