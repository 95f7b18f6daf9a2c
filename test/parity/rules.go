package parity

import (
	_ "embed"
	"fmt"
	"regexp"
	"strings"
)

var (
	//go:embed noise.txt
	noiseFile string
	//go:embed differences.txt
	differencesFile string
)

// rule drops the lines of a state that match, or rewrites them.
type rule struct {
	pattern     *regexp.Regexp
	replacement string
	rewrites    bool
}

type rules []rule

func parseRule(text string) (r rule, err error) {
	var pattern string
	pattern, r.replacement, r.rewrites = strings.Cut(strings.TrimSpace(text), " => ")
	r.pattern, err = regexp.Compile(pattern)
	return r, err
}

// parseRules reads reasons, each followed by its indented rules.
func parseRules(text string) (rules, error) {
	var all rules
	for _, p := range paragraphs(text) {
		for _, line := range p.indented {
			r, err := parseRule(line)
			if err != nil {
				return nil, fmt.Errorf("under %q: %w", p.head, err)
			}
			all = append(all, r)
		}
	}
	return all, nil
}

func (rs rules) apply(line string) (rewritten string, keep bool) {
	for _, r := range rs {
		switch {
		case !r.pattern.MatchString(line):
		case r.rewrites:
			line = r.pattern.ReplaceAllString(line, r.replacement)
		default:
			return "", false
		}
	}
	return line, true
}
