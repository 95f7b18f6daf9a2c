// Package kindname reads the name of a kind as kubectl does.
package kindname

import (
	"fmt"
	"slices"
	"strings"

	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/suggest"
)

// Custom reports whether the group is not one of Kubernetes' own.
func Custom(group string) bool {
	return strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io")
}

// Resolve finds a kind by its name, plural or short name, which .GROUP or .VERSION.GROUP may follow.
// As in kubectl, a built-in kind outranks a custom one.
func Resolve(served *discovery.Snapshot, kind string) (discovery.API, error) {
	name, qualifier, _ := strings.Cut(strings.ToLower(kind), ".")
	version, group, _ := strings.Cut(qualifier, ".")
	var known []string
	var matches [3][]discovery.API
	for _, api := range served.APIs {
		names := append([]string{strings.ToLower(api.Kind), api.Resource.Resource}, api.Names...)
		if qualifier == "" {
			known = append(known, names[:2]...)
		} else if slices.Contains(names, name) {
			known = append(known, api.String())
		}
		inGroupVersion := group == api.Group && slices.Contains(api.Versions, version)
		inGroup := qualifier == "" || qualifier == api.Group || inGroupVersion
		if !inGroup || !slices.Contains(names, name) {
			continue
		}
		rank := 2
		if api.Group == "" {
			rank = 0
		} else if !Custom(api.Group) {
			rank = 1
		}
		matches[rank] = append(matches[rank], api)
	}
	for _, apis := range matches {
		if len(apis) > 1 {
			return discovery.API{}, fmt.Errorf("%q could be %q or %q: name one in full", kind, apis[0], apis[1])
		}
		if len(apis) == 1 {
			return apis[0], nil
		}
	}
	return discovery.API{}, suggest.Unknown("kind", kind, known)
}
