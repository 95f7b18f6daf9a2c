// Package conformance runs the end-to-end specs of Kubernetes that specs.txt lists, against the sandbox.
// It also reads such lists, and Ginkgo's reports, for the suite that runs the specs on real nodes.
package conformance

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
)

// Report is the part of Ginkgo's JSON report on one spec that is read here.
type Report struct {
	ContainerHierarchyTexts []string
	LeafNodeText            string
	LeafNodeType            string
	LeafNodeLocation        struct{ FileName string }
	State                   string
	Failure                 struct{ Message string }
}

// Name returns the spec's full name.
func (r Report) Name() string {
	return strings.Join(append(slices.Clone(r.ContainerHierarchyTexts), r.LeafNodeText), " ")
}

// ReadReports returns the reports on the specs that were run, from the file that --json-report named.
func ReadReports(file string) ([]Report, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var suites []struct{ SpecReports []Report }
	if err := json.Unmarshal(data, &suites); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(suites[0].SpecReports, func(r Report) bool { return r.LeafNodeType != "It" || r.State == "skipped" }), nil
}

// ReadList returns the specs of a file like specs.txt, by heading.
func ReadList(file string) (map[string][]string, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	specs, heading := map[string][]string{}, ""
	for line := range strings.Lines(string(data)) {
		switch line = strings.TrimSpace(line); {
		case strings.HasPrefix(line, "["):
			specs[heading] = append(specs[heading], line)
		case line != "" && !strings.HasPrefix(line, "#"):
			heading = strings.TrimSuffix(line, ":")
		}
	}
	return specs, nil
}
