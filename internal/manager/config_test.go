package manager

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/flyball-io/flyball/internal/config"
	"github.com/flyball-io/flyball/internal/engine/document"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

func TestSelect(t *testing.T) {
	catalog := []loop.Controller{
		{Name: "a-controller", Aliases: []string{"a"}, Family: loop.Core},
		{Name: "b", Family: loop.Core},
		{Name: "graphs", Family: loop.Composition},
		{Name: "rare", Family: loop.Core, OptIn: true},
	}
	for terms, want := range map[string]string{
		"*":          "a-controller b graphs",
		"*,-a":       "b graphs",
		"-a,*":       "b graphs",
		"core,rare":  "a-controller b rare",
		"*,-core,b":  "b graphs",
		"a,-a":       "",
		"-a,a":       "",
		" a , b":     "a-controller b",
		"*,-grpahs":  `unknown controller "grpahs"; did you mean "graphs"?`,
		"federation": "",
	} {
		chosen, err := Select(catalog, strings.Split(terms, ","))
		var got []string
		for _, c := range chosen {
			got = append(got, c.Name)
		}
		if err != nil {
			got = []string{err.Error()}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q: got %q, want %q", terms, got, want)
		}
	}
}

func TestTheCatalogIsSound(t *testing.T) {
	owner := map[string]string{"*": "everything", "core": "a family", "composition": "a family", "federation": "a family"}
	for _, c := range Catalog(new(config.Config)) {
		if err := c.Validate(); err != nil || c.Summary == "" {
			t.Errorf("%s: %v; summary %q", c.Name, err, c.Summary)
		}
		for _, name := range append([]string{c.Name}, c.Aliases...) {
			if other, taken := owner[name]; taken {
				t.Errorf("%q names both %s and %s", name, other, c.Name)
			}
			owner[name] = c.Name
		}
	}
}

const clean = `apiVersion: flyball.io/v1alpha1
kind: Config
slices:
  - name: sets
    controllers: [replicaset]
`

func load(t *testing.T, text string) (*config.Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "flyball.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := &config.Config{TypeMeta: config.FileType, Slices: []config.SliceConfig{{Name: "sets", Controllers: []string{"replicaset"}}}}
	for name, text := range map[string]string{
		"clean":           clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":             "\ufeff" + clean,
		"UTF-16":          "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"comments":        "# Slices\n" + strings.ReplaceAll(clean, "\n", " # why\n"),
		"empty documents": "---\n# nothing\n---\n" + clean + "---\n",
		"JSON":            "{\n\t\"apiVersion\": \"flyball.io/v1alpha1\",\n\t\"kind\": \"Config\",\n\t\"slices\": [{\"name\": \"sets\", \"controllers\": [\"replicaset\"]}]\n}",
	} {
		if got, err := load(t, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestBadFilesSayWhy(t *testing.T) {
	for _, tt := range []struct{ text, want string }{
		{"", "holds 0 documents"},
		{clean + "---\n" + clean, "holds 2 documents"},
		{clean + "kind: Config\n", `"kind" already set`},
		{strings.Replace(clean, "v1alpha1", "v2", 1), "apiVersion must be flyball.io/v1alpha1"},
		{strings.Replace(clean, "slices", "slice", 1), `unknown key "slice"; did you mean "slices"?`},
		{strings.Replace(clean, "controllers", "Controllrs", 1), `slices[0]: unknown key "Controllrs"; did you mean "controllers"?`},
		{strings.Replace(clean, "replicaset", "replicaste", 1), `slice sets: unknown controller "replicaste"; did you mean "replicaset"?`},
		{strings.Replace(clean, "[replicaset]", "[]", 1), "chooses no controller"},
		{strings.Replace(clean, "sets", "My Sets", 1), "lower-case letters"},
		{clean + "  - {name: sets, controllers: [core]}\n", `two slices are named "sets"`},
		{clean + "    shards: 65\n", "between 1 and 64"},
		{clean + "    exclude: [Secret]\n", "lower case and plural"},
		{clean + "network: {maxEndpointsPerSlice: 1001}\n", "between 1 and 1000"},
		{clean + "network: {mirroringMaxEndpointsPerSubset: -1}\n", "between 1 and 1000"},
		{clean + "batch: {autoscalerTolerance: -1}\n", "must not be negative"},
		{clean + "leaseDuration: 5ms\n", "at least 1s"},
		{clean + strings.Repeat("#", document.Limit), "larger than the limit"},
	} {
		if _, err := load(t, tt.text); !strings.Contains(fmt.Sprint(err), tt.want) {
			t.Errorf("got %v, want %q", err, tt.want)
		}
	}
}
