package render_test

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flyball-io/flyball/internal/cli"
)

// offlineRun runs a command line in which @ stands for the folder of samples.
func offlineRun(t *testing.T, args, stdin string) (stdout, stderr string, status int) {
	t.Helper()
	var out, errs bytes.Buffer
	status = cli.Execute(t.Context(), strings.Fields("flyball "+strings.ReplaceAll(args, "@", "testdata/")), strings.NewReader(stdin), &out, &errs)
	return out.String(), errs.String(), status
}

func renderSample(t *testing.T, name string, oldAndNew ...string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name + ".yaml")
	if err != nil {
		t.Fatal(err)
	}
	return strings.NewReplacer(oldAndNew...).Replace(string(text))
}

func TestRender(t *testing.T) {
	out, remarks, status := offlineRun(t, "render -f @ -n web --show-instances --show-crds", "")
	if status != 0 {
		t.Fatal(remarks)
	}
	for _, want := range []string{
		"  name: sites.kro.run\n", "# Site shop: deployment\n", "image: registry.example.com/shop:1\n", "  name: shop-www\n  namespace: web\n",
		"status:\n  address: '<unknown: ${service.spec.clusterIP}>'\n  replicas: 2\n", "spec:\n  address: '<unknown: ${service.spec.clusterIP}>'\n",
		"kro.run/instance-id: '<unknown: ${schema.metadata.uid}>'\n",
	} {
		if !strings.Contains(out, want) {
			t.Errorf("the output lacks %q:\n%s", want, out)
		}
	}
	if !strings.Contains(remarks, `unknown: Site shop: resource "records": template.spec.address`) {
		t.Errorf("the remarks are %q", remarks)
	}
	out, _, _ = offlineRun(t, "render -f @definition.yaml -f @crd.yaml -f -", renderSample(t, "instance", "name: settings", "name: other", "[www]", "[]"))
	if !strings.Contains(out, "image: '<unknown: ${settings.data.registry}/${schema.spec.image}>'") || strings.Contains(out, "Entry") {
		t.Errorf("without the reference and the hosts:\n%s", out)
	}
}

func TestRenderReadsFilesAsPeopleSaveThem(t *testing.T) {
	const args = "render -f @definition.yaml -f @crd.yaml -f -"
	want, _, _ := offlineRun(t, args, renderSample(t, "instance"))
	for name, text := range map[string]string{
		"BOM and CRLF":    "\ufeff" + renderSample(t, "instance", "\n", "\r\n"),
		"empty documents": "# a note\n---\n---\n" + renderSample(t, "instance") + "---\n",
		"repeated":        renderSample(t, "instance") + "---\n" + renderSample(t, "instance"),
		"a List in JSON": `{"apiVersion": "v1", "kind": "List", "items": [
			{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"registry": "registry.example.com"}},
			{"apiVersion": "kro.run/v1alpha1", "kind": "Site", "metadata": {"name": "shop"}, "spec": {"image": "shop:1", "hosts": ["www"]}}]}`,
	} {
		got, remarks, _ := offlineRun(t, args, text)
		if diff := cmp.Diff(want, got); diff != "" || got == "" {
			t.Errorf("%s: %s (-clean +got):\n%s", name, remarks, diff)
		}
	}
}

func TestQuotedTextIsNoControlSequence(t *testing.T) {
	const args = "render -f @definition.yaml -f @crd.yaml -f -"
	for text, want := range map[string]string{
		`{"apiVersion": "v1", "kind": "\u001b[2J", "metadata": {"name": "a"}} {"apiVersion": "v1", "kind": "\u001b[2J", "metadata": {"name": "a"}, "b": 1}`: `\x1b[2J`,
		"--- \x1b[2J\n": `\x1b[2J`,
		renderSample(t, "instance", "registry.example.com", `"a\e\x9b\x85b"`): `a\e\x9B\Nb`,
	} {
		out, remarks, _ := offlineRun(t, args, text)
		if got := out + remarks; strings.ContainsAny(got, "\x1b\u009b\u0085") || !strings.Contains(got, want) {
			t.Errorf("got %q, want %s in it", got, want)
		}
	}
}

func TestOfflineErrors(t *testing.T) {
	const instance, definition = "render -f @definition.yaml -f @crd.yaml -f -", "render -f @crd.yaml -f -"
	for _, tt := range []struct{ args, stdin, want string }{
		{"render", "", `"filename" not set`},
		{"render -f @absent.yaml", "", "no such file"},
		{"render -f @instance.yaml", "", "has no ResourceGraphDefinition"},
		{"render -f @definition.yaml", "", `unknown kinds ["Entry in dns.example.com/v1"]`},
		{"render -f @ -n A", "", "--namespace"},
		{instance, "- a list", "standard input: document 1: it is not an object"},
		{instance, renderSample(t, "instance", "image:", "imag:"), "spec.imag: Forbidden: unknown field; spec.image: Required"},
		{instance, renderSample(t, "instance", "hosts: [www]", "replicas: 10"), "spec.replicas: Invalid value: 10"},
		{instance, renderSample(t, "instance", "hosts: [www]", "replicas: 7"), "validation failed"},
		{instance, renderSample(t, "instance", "[www]", "[a, a]"), "Duplicate value"},
		{instance, renderSample(t, "instance", "[www]", "[a/b]"), `resource "records": metadata.name`},
		{instance, renderSample(t, "instance", "name: shop", `name: "shop\nkind: X"`), "metadata.name: Invalid value"},
		{instance, renderSample(t, "instance", "name: shop", "name: shop\n  namespace: 5"), "metadata.namespace a string"},
		{instance, renderSample(t, "instance", "kind: Site", "kind: Sight"), `did you mean "Site.kro.run"`},
		{instance, renderSample(t, "instance", "v1alpha1", "v1"), "apiVersion must be kro.run/v1alpha1"},
		{"render -f @ -f -", renderSample(t, "instance", "shop:1", "shop:2"), "differs there"},
		{"render -f @ -f -", renderSample(t, "definition", "name: site", "name: twin"), `also defined by "site"`},
		{definition, renderSample(t, "definition", "readyWhen", "readywhen"), `did you mean "readyWhen"`},
		{definition, renderSample(t, "definition", "port: 80", "prot: 80"), "template.spec.ports[0].prot"},
		{definition, renderSample(t, "definition", "        address:", "        addrezs:"), "template.spec.addrezs"},
		{definition, renderSample(t, "definition", "default=2", "default=20"), "would refuse its CRD"},
		{definition, renderSample(t, "definition", "dns.example.com/v1", "kro.run/v1alpha1", "Entry", "Site"), "needed to define itself"},
		{definition, renderSample(t, "definition", "apps/v1", "apps/v1beta1"), "unknown kinds"},
		{"graph -f @ -o svg", "", "tree, mermaid or dot"},
		{"graph -f -", renderSample(t, "definition", "${settings.data.registry}", "${service.kind}"), "cycle"},
		{"rbac --controllers=composition --definitions @definition.yaml", "", "add its CRD"},
		{"rbac --controllers=replicaset --definitions @", "", "a slice that runs graph-instance"},
		{"rbac --kro-role=x", "", "needs --definitions"},
	} {
		if out, message, status := offlineRun(t, tt.args, tt.stdin); status == 0 || out != "" || !strings.Contains(message, tt.want) {
			t.Errorf("%s: got %d, %q, want %q", tt.args, status, message, tt.want)
		}
	}
}

func TestGraph(t *testing.T) {
	const tree = `site (Site)
└── settings (ConfigMap, external)
    └── deployment (Deployment)
        └── service (Service)
            └── records (Entry, collection, conditional), also after deployment
`
	if got, message, _ := offlineRun(t, "graph -f @definition.yaml", ""); got != tree {
		t.Errorf("got %s%s", got, message)
	}
	awkward := renderSample(t, "definition", "name: site", `name: "a\"]\n<b>\\"`, "kind: Entry", `kind: "\e[2J&lt;"`, "id: records", "id: end")
	for format, lines := range map[string][]string{
		"tree":    {`a"]\n<b>\ (Site)`, `            └── end (\x1b[2J&lt;, collection, conditional), also after deployment`},
		"mermaid": {`  subgraph g0["a#34;#93;#92;n#60;b#62;#92; (Site)"]`, `    g0_end["end<br/>#92;x1b#91;2J#38;lt#59;, collection, conditional"]`, `    g0_service --> g0_end`},
		"dot":     {`    label="a\"]\\n<b>\\ (Site)";`, `    g0_end [label="end\n\\x1b[2J&amp;lt;, collection, conditional"];`, `    g0_service -> g0_end;`},
	} {
		got, message, _ := offlineRun(t, "graph -f - -o "+format, awkward)
		for _, line := range lines {
			if !strings.Contains("\n"+got, "\n"+line+"\n") {
				t.Errorf("%s lacks %s:\n%s%s", format, line, got, message)
			}
		}
	}
}

func TestRolesForDefinitions(t *testing.T) {
	out, message, _ := offlineRun(t, "rbac --controllers=composition --slice=graphs --definitions @", "")
	for text, want := range map[string]bool{"- entries\n": true, "- sites/status\n": true, "name: flyball:graphs:discovered\nrules: null\n": true, "secrets": false, "'*'": false} {
		if strings.Contains(out, text) != want {
			t.Errorf("want %t for %q in:\n%s%s", want, text, out, message)
		}
	}
	acting := renderSample(t, "definition", "name: site", "name: site\n  annotations: {flyball.io/service-account: builder}")
	out, message, _ = offlineRun(t, "rbac --kro-role=sites --definitions @crd.yaml --definitions -", acting)
	controller, account, _ := strings.Cut(out, "name: flyball:account:builder\n")
	if !strings.Contains(controller, "- impersonate\n") || strings.Contains(controller, "- create\n") || !strings.Contains(account, "- create\n") {
		t.Errorf("got %s%s", out, message)
	}
}
