package kcm

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

var update = flag.Bool("update", false, "rewrite the generated table")

// testdata/flags.txt has the name, type and default of each flag in the --help of kube-controller-manager 1.37.2.
func TestUpstreamsFlagsAndDefaults(t *testing.T) {
	text, err := os.ReadFile("testdata/flags.txt")
	if err != nil {
		t.Fatal(err)
	}
	o := newOptions()
	for line := range strings.Lines(string(text)) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		name, valueType, value := fields[0], fields[1], fields[2]
		f := o.all.Lookup(name)
		if f == nil {
			t.Errorf("--%s is not accepted", name)
			continue
		}
		if got, _ := pflag.UnquoteUsage(f); got != valueType && name != "version" && name != "feature-gates" {
			t.Errorf("--%s is of type %q, upstream's of %q", name, got, valueType)
		}
		// Help leaves out a default that is zero.
		if f.DefValue != value && (value != "" || !slices.Contains([]string{"0", "0s", "false", "[]"}, f.DefValue)) {
			t.Errorf("--%s defaults to %q, upstream's to %q", name, f.DefValue, value)
		}
	}
}

// inertTable lists the flags of each reason.
func inertTable(reasons map[string]string) string {
	flags := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(reasons)) {
		flags[reasons[name]] = append(flags[reasons[name]], "`--"+name+"`")
	}
	text := "| Flags | Why they have no effect |\n|---|---|\n"
	for _, reason := range slices.Sorted(maps.Keys(flags)) {
		text += fmt.Sprintf("| %s | %s |\n", strings.Join(flags[reason], ", "), reason)
	}
	return text
}

func TestFlagTables(t *testing.T) {
	const page = "../../../docs/kube-controller-manager.md"
	old, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	const begin, end = "<!-- go generate: inert -->\n", "<!-- end -->"
	region := regexp.MustCompile("(?s)" + begin + ".*?" + end)
	if !region.Match(old) {
		t.Fatalf("%s lacks the table's markers", page)
	}
	text := region.ReplaceAllLiteralString(string(old), begin+inertTable(newOptions().inert)+end)
	if *update {
		if err := os.WriteFile(page, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if text != string(old) {
		t.Errorf("the table in %s is out of date: run `make generate`", page)
	}
}
