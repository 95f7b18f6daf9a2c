package prune

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/federation/kinds"
	"github.com/flyball-io/flyball/internal/federation/placement"
)

func TestJudge(t *testing.T) {
	original := func(record string) kind.Object {
		obj := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{UID: "original"}}
		if record != "" {
			obj.Annotations = map[string]string{placement.RecordAnnotation: record, kinds.RevisionsAnnotation: `{"first":5}`}
		}
		return obj
	}
	here, elsewhere := original(`{"members":{"a":{}}}`), original(`{"members":{"b":{}}}`)
	for name, tt := range map[string]struct {
		hub, source, revision string
		original              kind.Object
		want                  Reason
	}{
		"in step":                            {"hub", "original", "5", here, ""},
		"behind":                             {"hub", "original", "4", here, ""},
		"without a revision":                 {"hub", "original", "", here, ""},
		"ahead":                              {"hub", "original", "6/3", here, Newer},
		"moved here in a lost history":       {"hub", "original", "6", elsewhere, Newer},
		"of a later object":                  {"hub", "later", "6", here, Newer},
		"of an earlier object, taken back":   {"hub", "earlier", "4", here, ""},
		"of an earlier object, not selected": {"hub", "earlier", "4", elsewhere, NoOriginal},
		"no original":                        {"hub", "original", "5", nil, NoOriginal},
		"an original that is not placed":     {"hub", "original", "5", original(""), NotFederated},
		"another hub's":                      {"other", "theirs", "4", here, OtherHub},
		"another hub's, not placed yet":      {"other", "theirs", "6", original(""), OtherHub},
		"another hub's, and ahead":           {"other", "theirs", "6", here, Newer},
	} {
		c := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
			Labels:      map[string]string{kinds.HubLabel: tt.hub},
			Annotations: map[string]string{kinds.SourceAnnotation: tt.source, kinds.StampAnnotation: tt.revision},
		}}
		if got := judge("hub", "a", c, tt.original); got != tt.want {
			t.Errorf("%s: got %q, want %q", name, got, tt.want)
		}
	}
}

func TestWhatARequestCovers(t *testing.T) {
	everything := request{delete: true, data: true, named: true, fromHub: "lost"}
	for name, tt := range map[string]struct {
		request request
		stray   Stray
		covered bool
	}{
		"delete":                      {request{delete: true}, Stray{Reason: NoOriginal}, true},
		"revert deletes nothing":      {request{revert: true}, Stray{Reason: NoOriginal}, false},
		"delete reverts nothing":      {everything, Stray{Reason: Newer}, false},
		"a namespace":                 {request{delete: true}, Stray{Reason: NoOriginal, Resource: kinds.Namespaces}, false},
		"a namespace, with data":      {everything, Stray{Reason: NoOriginal, Resource: kinds.Namespaces}, true},
		"a third hub's":               {everything, Stray{Reason: NoOriginal, Hub: "live"}, false},
		"what could still be adopted": {everything, Stray{Reason: OtherHub, Hub: "lost"}, false},
		"not federated":               {request{delete: true}, Stray{Reason: NotFederated}, false},
		"not federated, by name":      {everything, Stray{Reason: NotFederated}, true},
	} {
		if err := tt.request.refusal(tt.stray); (err == nil) != tt.covered {
			t.Errorf("%s: the refusal is %v", name, err)
		}
	}
}
