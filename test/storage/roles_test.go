package storage

import (
	"maps"
	"testing"
	"time"

	"github.com/flyball-io/flyball/internal/core/cleanup/garbagecollector"
	"github.com/flyball-io/flyball/internal/core/storage/attachdetach"
	"github.com/flyball-io/flyball/internal/core/storage/binder"
	"github.com/flyball-io/flyball/internal/core/storage/devicetaint"
	"github.com/flyball-io/flyball/internal/core/storage/ephemeral"
	"github.com/flyball-io/flyball/internal/core/storage/expander"
	"github.com/flyball-io/flyball/internal/core/storage/protection"
	"github.com/flyball-io/flyball/internal/core/storage/resourceclaim"
	"github.com/flyball-io/flyball/internal/core/workload/statefulset"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/test/testbed"
)

var (
	binding   = binder.Controller(binder.Options{})
	attaching = attachdetach.Controller(attachdetach.Options{Patience: time.Second})
	all       = []loop.Controller{
		binding, attaching, expander.Controller, ephemeral.Controller, protection.Claims, protection.Volumes, protection.Classes,
		resourceclaim.Controller, devicetaint.Controller,
	}
)

func TestScenarios(t *testing.T) {
	bed, scenarios := testbed.Shared(t), map[string]func(space){}
	for _, group := range []map[string]func(space){bindingScenarios, attachScenarios, protectionScenarios, deviceScenarios} {
		maps.Copy(scenarios, group)
	}
	t.Run("generated roles", func(t *testing.T) {
		p := bed.Run(t, all...)
		together(t, scenarios)
		p.AwaitQuiet(t, "")
	})
	t.Run("stock roles", func(t *testing.T) {
		p := bed.RunStock(t, all...)
		p.AwaitQuiet(t, "")
		if writes := p.Requests(func(r testbed.Request) bool { return r.IsWrite() && r.Resource != "events" && r.Resource != "leases" }); len(writes) > 0 {
			t.Errorf("taking over settled objects made writes: %+v", writes)
		}
		together(t, scenarios)
	})
}

func TestStatefulSetOnSandboxVolumes(t *testing.T) {
	s := newSpace(t)
	s.bed.Run(t, binding, attaching, protection.Claims, protection.Volumes, statefulset.Controller(statefulset.Options{}), garbagecollector.Controller)
	s.create("sts/db", `spec: {replicas: 2, selector: {matchLabels: {app: db}}, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete},
		template: {metadata: {labels: {app: db}}, spec: {containers: [{name: main, image: app}]}},
		volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: sandbox, `+request+`}}]}`)
	s.await("sts/db", "{.status.readyReplicas}", "2")
	s.event("pod/db-1", "SuccessfulAttachVolume", "pvc-")
	kept, dropped := s.read("pvc/data-db-0", "{.spec.volumeName}"), s.read("pvc/data-db-1", "{.spec.volumeName}")
	s.patch("pvc/data-db-0", "spec: {resources: {requests: {storage: 3Gi}}}")
	s.await("pvc/data-db-0", "{.status.capacity.storage}", "3Gi")

	s.patch("sts/db", "spec: {replicas: 1}")
	s.await("pv/"+dropped, phase, gone)
	s.remove("sts/db")
	s.await("pod/db-0", phase, gone)
	testbed.Eventually(t, func() error {
		return testbed.Equal("attachments", len(s.attachments(kept))+len(s.attachments(dropped)), 0)
	})
	s.stays("pv/"+kept, phase, "Bound")
}
