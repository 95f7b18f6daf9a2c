package checker

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// EndState counts the facts about a run's objects, such as "hub pods/app-* .status.phase=Running". It has every
// field, less what differs between two undisturbed runs: times, versions, addresses, and names that are drawn or hashed.
type EndState map[string]int

type listed struct {
	*object
	cluster, resource string
}

var (
	accidents = regexp.MustCompile(strings.Join([]string{
		RunName.String(),
		`\d{4}-\d\d-\d\dT[\d:.]+Z`,
		`\b\d+\.\d+\.\d+\.\d+\b`, `fd00:[0-9a-f:]+`,
		`\bcsi-[0-9a-f]{64}`, `\bapplyset-[\w-]{43}-v1`,
		// PEM in base64, and the fingerprint of the user's certificate.
		`LS0tLS1CRUdJTi[\w+/=]+`, `X509SHA256=[0-9a-f]+`,
	}, "|"))
	// These tell of the way to the state: how many steps were merged, and what set off the last.
	historyFields = []string{"resourceVersion", "generation", "observedGeneration", "collisionCount", "endpoints.kubernetes.io/last-change-trigger-time",
		"flyball.io/revisions", "flyball.io/copy-revision"}
	// The digests cover the namespace's name.
	digestFields = []string{"internal.flyball.io/applied", "internal.kro.run/applyset-inventory-hash", "flyball.io/digest"}
	hashLabels   = []string{"pod-template-hash", "controller.kubernetes.io/hash", "controller-revision-hash"}
)

func describe(objects []listed) EndState {
	var names, hashes []string
	for _, o := range objects {
		name := o.Name
		if o.GenerateName != "" && len(o.Name) >= len(o.GenerateName)+5 {
			name = o.GenerateName + "*"
		}
		// A reference to an object that is gone keeps its UID, and so differs from any other run's.
		names = append(names, string(o.UID), "uid of "+o.resource+"/"+name)
		if name != o.Name {
			names = append(names, o.Name, name)
		}
		for _, label := range hashLabels {
			if value := o.Labels[label]; value != "" {
				hashes = append(hashes, value[strings.LastIndex(value, "-")+1:], "*")
			}
		}
	}
	byName, byHash := strings.NewReplacer(names...), strings.NewReplacer(hashes...)
	mask := func(text string) string { return accidents.ReplaceAllString(byHash.Replace(byName.Replace(text)), "*") }
	state := EndState{}
	for _, o := range objects {
		subject := mask(o.cluster + " " + o.resource + "/" + o.Name + " ")
		var fields any
		_ = json.Unmarshal(o.raw, &fields) // It was decoded once already.
		flatten("", fields, func(fact string) { state[subject+mask(fact)]++ })
		if o.content != nil && o.Status.ObservedGeneration != 0 && o.Status.ObservedGeneration != o.Generation {
			state[subject+"has a generation that is not observed"]++
		}
	}
	return state
}

// flatten tells of each leaf. The items of a list go by their type or name, and not by their place.
func flatten(path string, value any, tell func(string)) {
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			if !slices.Contains(historyFields, key) && !slices.Contains(digestFields, key) {
				flatten(path+"."+key, field, tell)
			}
		}
	case []any:
		for _, item := range value {
			fields, _ := item.(map[string]any)
			kind, _ := fields["type"].(string)
			name, _ := fields["name"].(string)
			flatten(path+"["+cmp.Or(kind, name)+"]", item, tell)
		}
	default:
		tell(fmt.Sprintf("%s=%v", path, value))
	}
}

func (want EndState) differences(got EndState) (lines []string) {
	facts := maps.Clone(want)
	maps.Copy(facts, got)
	for _, fact := range slices.Sorted(maps.Keys(facts)) {
		if want[fact] != got[fact] {
			lines = append(lines, fmt.Sprintf("  %d in place of %d: %s", got[fact], want[fact], fact))
		}
	}
	return lines
}
