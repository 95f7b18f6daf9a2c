package static

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

const header = "apiVersion: flyball.io/v1alpha1\nkind: StaticCloud\n"

func loadText(t *testing.T, text string) (*inventory, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "static.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return load(path)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = header + "nodes:\n- name: a\n  internalIPs: [192.0.2.1]\npools:\n- name: p\n  addresses:\n  - 192.0.2.8-192.0.2.11\n"
	want, err := loadText(t, clean)
	if err != nil || len(want.machines) != 1 || len(want.pools) != 1 {
		t.Fatalf("got %+v, %v", want, err)
	}
	for name, text := range map[string]string{
		"CRLF and BOM":    "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"comments":        strings.ReplaceAll(clean, "\n", " # why\n"),
		"empty documents": "---\n---\n" + clean + "---\n",
		"a spaced range":  strings.Replace(clean, "8-1", "8 - 1", 1),
		"a CIDR":          strings.Replace(clean, "-192.0.2.11", "/30", 1),
		"JSON": `{"apiVersion": "flyball.io/v1alpha1", "kind": "StaticCloud",
			"nodes": [{"name": "a", "internalIPs": ["192.0.2.1"]}], "pools": [{"name": "p", "addresses": ["192.0.2.8/30"]}]}`,
	} {
		if got, err := loadText(t, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestBadFilesSayWhy(t *testing.T) {
	pool := func(addresses string) string { return header + "pools: [{name: p, addresses: [" + addresses + "]}]\n" }
	for text, want := range map[string]string{
		"":                                       "holds 0 documents",
		header + "---\n" + header:                "holds 2 documents",
		"nodes: []":                              "apiVersion must be",
		header + "nodes: [{name: a, zon: b}]":    `did you mean "zone"`,
		header + "nodes: [{name: no}]":           "nodes.name of type string",
		header + "nodes: [{name: A}]":            "nodes[0] needs a Node's name",
		header + "nodes: [{name: a}, {name: a}]": "nodes[1] needs a Node's name of its own",
		header + "zones: [{name: z}, {name: z}]": "zones[1] needs a name of its own",
		header + "zones: [{name: rack 1}]":       "cannot be a label's value",
		header + "routes: {table: -1}":           "routes.table",

		header + "nodes: [{name: a, instanceType: a/b}]":                                           "cannot be a label's value",
		header + "zones: [{name: east}]\nnodes: [{name: a, zone: eats}]":                           `did you mean "east"`,
		header + "nodes: [{name: a, internalIPs: [010.0.0.1]}]":                                    "is not an IP address",
		header + "nodes: [{name: a, internalIPs: [10.0.0.1]}, {name: b, internalIPs: [10.0.0.1]}]": "already node a's",
		pool("10.0.0.0/24") + "nodes: [{name: a, externalIPs: [10.0.0.9]}]":                        "10.0.0.9 is in pool p",

		pool(""):                            "pool p has no addresses",
		pool("10.0.0.1/24"):                 "write 10.0.0.0/24",
		pool("10.0.0.0/33"):                 "is not a CIDR",
		pool("10.0.0.9-10.0.0.1"):           "must run upwards",
		pool(`"10.0.0.1-fd00::1"`):          "within one IP family",
		pool("10.0.0.1-9"):                  `"9" is not an IP address`,
		pool("10.0.0.0/24, 10.0.0.255"):     "overlaps",
		pool(`"fe80::1%eth0"`):              "is not an IP address",
		header + "pools: [{addresses: []}]": "pools[0] needs a name",
	} {
		if _, err := loadText(t, text); !strings.Contains(fmt.Sprint(err), want) || !strings.Contains(fmt.Sprint(err), "static.yaml") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
