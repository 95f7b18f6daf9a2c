package federation

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/test/testbed"
)

func writeManifest(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "manifest.yaml")
	testbed.Must(t, os.WriteFile(path, []byte("---\n"+text), 0o600))
	return path
}

func TestAFieldRemovedAfterAdoption(t *testing.T) {
	f := federate(t, config.FederationSettings{})
	const plain = `image: "example.com/app:1"`
	const extras = plain + `, env: [{name: DEBUG, value: "1"}], livenessProbe: {httpGet: {port: 80}}}, {name: helper, image: helper`
	const shape = `{.spec.template.spec.containers[*].name}|{..env}|{..livenessProbe}|{.spec.minReadySeconds}|{.metadata.uid}`
	for name, create := range map[string][]string{"created": {"create"}, "applied": {"apply"}, "applied server-side": {"apply", "--server-side"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := f.namespace(t)
			f.consent(t, ns)
			hub, a, _ := f.everywhere(kind.Deployment, ns, "web")
			manifest := deployment("web", 2, `flyball.io/adopt: "true", `+onlyIn("a"))
			own := strings.NewReplacer(plain, extras, "replicas:", "minReadySeconds: 7\n  replicas:").Replace(local(deployment("web", 2, "")))
			f.a.Kubectl(t, append(create, "-n", ns, "-f", writeManifest(t, own))...)
			uid := a.read(t, "{.metadata.uid}")
			f.hub.Apply(t, ns, strings.Replace(manifest, plain, extras, 1))
			hub.await(t, report, "a: 0 of 2 available")
			f.hub.Apply(t, ns, manifest)
			// What the hub never set stays the member's.
			a.await(t, shape, "main|||7|"+uid)
			f.awaitQuiet(t, ns)
		})
	}
	t.Run("a copy that was left with its former owners", func(t *testing.T) {
		t.Parallel()
		ns := f.namespace(t)
		hub, a, _ := f.everywhere(kind.ConfigMap, ns, "c")
		f.hub.Apply(t, ns, configMap("c", ""))
		a.awaitCopy(t)
		f.a.Apply(t, ns, "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {k: hub, own: kept}}")
		f.awaitQuiet(t, ns) // An apply that is under way would put the revision back.
		const revision = `{.metadata.annotations.flyball\.io/copy-revision}`
		stamped := a.read(t, revision)
		a.patch(t, `{"metadata":{"annotations":{"flyball.io/copy-revision":null}}}`)
		a.await(t, revision, stamped)
		hub.patch(t, `{"data":null}`)
		a.await(t, "{.data}", `{"own":"kept"}`)
	})
}
