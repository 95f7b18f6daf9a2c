package packages

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/flyball-io/flyball/test/shards"
	"github.com/flyball-io/flyball/test/testbed"
)

var alertsFile = testbed.Root("deploy", "monitoring", "alerts.yaml")

// queries returns those of the dashboard and the alerts, each with the text that shows its labels.
func queries(t *testing.T) map[string]string {
	var dashboard struct {
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	var alerts struct {
		Groups []struct {
			Rules []struct {
				Expr        string
				Annotations struct{ Summary string }
			}
		}
	}
	panels, panelsErr := os.ReadFile(testbed.Root("deploy", "monitoring", "dashboard.json"))
	rules, rulesErr := os.ReadFile(alertsFile)
	testbed.Must(t, errors.Join(panelsErr, rulesErr, json.Unmarshal(panels, &dashboard), yaml.Unmarshal(rules, &alerts)))
	all := map[string]string{}
	for _, panel := range dashboard.Panels {
		all[strings.ReplaceAll(panel.Targets[0].Expr, "$__rate_interval", "1m")] = panel.Targets[0].LegendFormat
	}
	for _, rule := range alerts.Groups[0].Rules {
		all[rule.Expr] = rule.Annotations.Summary
	}
	return all
}

var (
	// A metric's name has an underscore, and is no function's.
	metricName = regexp.MustCompile(`\b([a-z]+_[a-z_]+)(?:[^a-z_(]|$)`)
	labelNames = regexp.MustCompile(`\b(?:by|on) \(([a-z, ]+)\)|([a-z]+)=~?"|\{\{ ?(?:\$labels\.)?([a-z]+)`)
)

func TestQueriesReadWhatIsExported(t *testing.T) {
	bed := testbed.Private(t, "--nodes=0")
	address := testbed.FreeAddress(t)
	shards.SliceProgram(t, bed, "main", "serviceaccount", "root-ca-cert-publisher").With("--serve="+address).Start(t, bed).AwaitWork(t, bed)
	testbed.Eventually(t, func() error {
		answer, err := http.Get("http://" + address + "/metrics")
		if err != nil {
			return err
		}
		defer answer.Body.Close()
		exported, err := io.ReadAll(answer.Body)
		for query, legend := range queries(t) {
			err = errors.Join(err, reads(query, legend, string(exported)))
		}
		return err
	})
}

// reads checks that each metric of the query is exported, and that each label is on one of them.
func reads(query, legend, exported string) error {
	var series string
	for _, name := range metricName.FindAllStringSubmatch(query, -1) {
		found := regexp.MustCompile(`(?m)^` + name[1] + `[{ ].*`).FindString(exported)
		if found == "" {
			return fmt.Errorf("%s: %s is not exported", query, name[1])
		}
		series += found
	}
	if series == "" {
		return fmt.Errorf("%s names no metric", query)
	}
	for _, match := range labelNames.FindAllStringSubmatch(query+legend, -1) {
		labels := strings.Split(match[1]+match[2]+match[3], ", ")
		// Prometheus adds instance.
		if i := slices.IndexFunc(labels, func(l string) bool { return l != "instance" && !regexp.MustCompile(`[{,]`+l+`="`).MatchString(series) }); i >= 0 {
			return fmt.Errorf("%s: no label %s", query, labels[i])
		}
	}
	return nil
}
