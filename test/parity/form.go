package parity

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// form is an object's normal form: its fields by path, with nothing in them that chance decides.
type form struct {
	kind, name string
	fields     map[string]string
	object     *unstructured.Unstructured
}

var (
	timestamp = regexp.MustCompile(`^\d{4}-\d\d-\d\dT[\d:.]+Z$`)
	// bookkeeping is the fields that name an object or tell of its past.
	bookkeeping = regexp.MustCompile(`^(apiVersion|kind|metadata\.(name|namespace|uid|resourceVersion|generation|creationTimestamp|managedFields))$`)
	// unordered is the lists whose order means nothing.
	unordered = regexp.MustCompile(`(^|\.)(active|addresses|endpoints|finalizers|notReadyAddresses|ownerReferences|ports|subsets|taints|tolerations|volumes|volumesAttached|volumesInUse)$`)
)

func normalise(obj *unstructured.Unstructured, aliases *strings.Replacer) form {
	f := form{kind: obj.GetKind(), name: aliases.Replace(obj.GetName()), fields: map[string]string{}, object: obj}
	if f.kind == "Event" {
		text := func(path ...string) string {
			s, _, _ := unstructured.NestedString(obj.Object, path...)
			return aliases.Replace(s)
		}
		f.name = text("involvedObject", "name")
		f.fields = map[string]string{
			"kind": text("involvedObject", "kind"), "type": text("type"), "reason": text("reason"),
			"source":  cmp.Or(text("source", "component"), text("reportingComponent")),
			"message": strings.TrimPrefix(text("message"), "(combined from similar events): "),
		}
		return f
	}
	flattener{aliases, obj.GetGeneration()}.add(f.fields, "", readable(obj).Object)
	return f
}

type flattener struct {
	aliases    *strings.Replacer
	generation int64
}

func (fl flattener) add(fields map[string]string, path string, value any) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for key, member := range value {
			if next := strings.TrimPrefix(path+"."+fl.aliases.Replace(key), "."); !bookkeeping.MatchString(next) {
				fl.add(fields, next, member)
			}
		}
	case []any:
		fl.addList(fields, path, value)
	case string:
		fields[path] = timestamp.ReplaceAllString(fl.aliases.Replace(value), "<time>")
	default:
		fields[path] = fmt.Sprint(value)
		if strings.HasSuffix(path, ".observedGeneration") {
			fields[path] = map[bool]string{true: "current", false: "old"}[value == fl.generation]
		}
	}
}

func (fl flattener) addList(fields map[string]string, path string, list []any) {
	members := make([]map[string]string, len(list))
	for i, member := range list {
		members[i] = map[string]string{}
		fl.add(members[i], "[]", member)
	}
	if unordered.MatchString(path) {
		slices.SortFunc(members, compareFields)
	}
	for i, member := range members {
		key := fmt.Sprint(i)
		if strings.HasSuffix(path, ".conditions") {
			key = cmp.Or(member["[].type"], key)
		}
		for inner, value := range member {
			fields[path+"["+key+"]"+strings.TrimPrefix(inner, "[]")] = value
		}
	}
}

func compareFields(a, b map[string]string) int { return slices.Compare(sorted(a), sorted(b)) }

func sorted(fields map[string]string) []string {
	var lines []string
	for _, path := range slices.Sorted(maps.Keys(fields)) {
		lines = append(lines, path+": "+fields[path])
	}
	return lines
}

// lines returns the form as the text that rules match and differences show.
func (f form) lines(rs rules) []string {
	if f.kind == "Event" {
		return f.eventLines(rs)
	}
	var lines []string
	for _, path := range slices.Sorted(maps.Keys(f.fields)) {
		line, keep := rs.apply(f.kind + " " + f.name + " " + path + ": " + f.fields[path])
		if keep && statusMessage.MatchString(path) && !f.definedByScenario() {
			head, compared := cutMessage(line, ".message: ", f.fields[strings.TrimSuffix(path, "message")+"reason"])
			line = head + ".message: " + compared
			keep = compared != ""
		}
		if keep {
			lines = append(lines, line)
		}
	}
	return lines
}

// eventLines returns an Event as one line, or as none if a rule drops it. Rules see the whole message.
func (f form) eventLines(rs rules) []string {
	e := f.fields
	source := " by " + e["source"] + ": "
	line, keep := rs.apply(fmt.Sprintf("Event %s %s %s %s%s%s", f.name, e["kind"], e["type"], e["reason"], source, e["message"]))
	if !keep {
		return nil
	}
	head, compared := cutMessage(line, source, e["reason"])
	return []string{head + source + compared}
}

// definedByScenario reports whether the object is of a scenario's own kind, whose messages the scenario words.
func (f form) definedByScenario() bool {
	return strings.HasSuffix(f.object.GroupVersionKind().Group, ".example.com")
}
