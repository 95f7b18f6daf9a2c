package promises

import (
	"regexp"
	"strings"
	"testing"
)

// upgradeSteps returns those of the changelog's first release, which is the coming one.
func upgradeSteps(changelog string) string {
	_, release, _ := strings.Cut(changelog, "\n## ")
	release, _, _ = strings.Cut(release, "\n## ")
	_, steps, _ := strings.Cut(release, "\n### Upgrade steps\n")
	steps, _, _ = strings.Cut(steps, "\n### ")
	return steps
}

// subject returns the name by which a user knows what a line of surface.txt records.
func subject(line string) string {
	words := strings.Fields(line)
	switch words[0] {
	case "command":
		return strings.Join(words[1:], " ")
	case "flag":
		return regexp.MustCompile(` (-\S+)`).FindStringSubmatch(line)[1]
	case "controller":
		if words[2] == "as" {
			return words[3]
		}
	case "route":
		return words[2]
	case "metric":
		name, _, _ := strings.Cut(words[1], "{")
		return name
	case "config":
		return strings.NewReplacer("[]", "", ".*", "").Replace(words[1])
	}
	return words[1]
}

// hasUpgradeStep reports whether the steps name the line's subject, in backquotes.
func hasUpgradeStep(steps, line string) bool { return strings.Contains(steps, "`"+subject(line)+"`") }

func TestOnlyAnUpgradeStepExcusesALoss(t *testing.T) {
	steps := upgradeSteps(strings.ReplaceAll(`# Changelog

## Unreleased

### Upgrade steps

- Do without 'flyball graph', '--shards', 'slices.mounts', 'ttl', '/livez', 'flyball_ranges' and 'kit.Adopter.Claim'.

### Added

- '--slice'

## v1

### Upgrade steps

- '--serve'
`, "'", "`"))
	for line, want := range map[string]bool{
		"command flyball graph":                   true,
		"command flyball run":                     false,
		"flag flyball run --shards int":           true,
		"flag flyball run --shard int":            false,
		"flag flyball run --slice string":         false,
		"flag flyball run --serve string":         false,
		"config slices[].mounts[] struct":         true,
		"config slices[] struct":                  false,
		"controller ttl-controller as ttl":        true,
		"controller ttl-controller in core":       false,
		"route GET /livez":                        true,
		"metric flyball_ranges{controller}":       true,
		"metric flyball_ranges_held{controller}":  false,
		"go kit.Adopter.Claim func(T) (T, error)": true,
		"go kit.Adopter type struct":              false,
	} {
		if got := hasUpgradeStep(steps, line); got != want {
			t.Errorf("%s: excused is %t, want %t", line, got, want)
		}
	}
}
