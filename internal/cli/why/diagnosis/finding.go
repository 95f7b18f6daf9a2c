// Package diagnosis judges one object at a time, from what has been read of it and its neighbours. It makes no
// request: a Finding names the objects and the controller that are worth a look next.
package diagnosis

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// State is the verdict on an object, or on a part of one.
type State string

// The states.
const (
	Healthy State = "healthy"
	Waiting State = "waiting"
	// Failed will not mend by waiting.
	Failed State = "failed"
	// Unknown could not be read, or has no status.
	Unknown State = "unknown"
)

// Unhealthy reports whether something is known to be wrong.
func (s State) Unhealthy() bool { return s == Waiting || s == Failed }

// Ref names an object.
type Ref struct {
	// Member is empty in the cluster that was asked.
	Member    string `json:"member,omitempty"`
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// RefOf names an object, whichever cluster it is in.
func RefOf(obj Object) Ref {
	return Ref{Group: obj.GroupVersionKind().Group, Kind: obj.GetKind(), Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

// GroupKind returns the object's kind.
func (r Ref) GroupKind() schema.GroupKind { return schema.GroupKind{Group: r.Group, Kind: r.Kind} }

func (r Ref) String() string { return r.Kind + "/" + r.Name }

// kubectl returns a command for the object, in backquotes.
func (r Ref) kubectl(verb string, flags ...string) string {
	words := []string{"kubectl"}
	if r.Namespace != "" {
		words = append(words, "-n", shellWord(r.Namespace))
	}
	kind := strings.ToLower(r.Kind)
	if strings.Contains(r.Group, ".") {
		kind += "." + r.Group
	}
	words = append(words, verb, shellWord(kind+"/"+r.Name))
	for _, flag := range flags {
		words = append(words, shellWord(flag))
	}
	return "`" + strings.Join(words, " ") + "`"
}

var plainWord = regexp.MustCompile(`^[\w./:=-]+$`)

// shellWord keeps a name from the cluster one word of a command that the user may paste.
func shellWord(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// Lead is an object that may be a cause. Without a Member it is in the cluster of the object that leads to it.
type Lead struct {
	Ref
	// Object is nil if it has yet to be read.
	Object Object
	// Needed makes its absence a cause.
	Needed bool
}

func leadsTo(objects ...Object) []Lead {
	var leads []Lead
	for _, obj := range objects {
		leads = append(leads, Lead{Ref: RefOf(obj), Object: obj})
	}
	return leads
}

// Finding is the state of an object, or of a part of one, with its causes.
type Finding struct {
	Subject string `json:"subject"`
	Object  Ref    `json:"object,omitzero"`
	State   State  `json:"state"`
	Message string `json:"message"`
	// Advice is dropped if a cause is found.
	Advice string    `json:"advice,omitempty"`
	Causes []Finding `json:"causes,omitempty"`
	// Alike counts the siblings that have the same finding. Omitted counts the causes and leads that are left out.
	Alike   int `json:"alike,omitempty"`
	Omitted int `json:"omitted,omitempty"`

	// Leads that are not healthy become causes.
	Leads []Lead `json:"-"`
	// Controller is looked up in the Leases if no other cause is found.
	Controller string `json:"-"`
	// AlwaysCheckController looks it up even if there are other causes, which are past and which it should have repaired.
	AlwaysCheckController bool `json:"-"`
	// Passive marks an object that waits for the object which leads to it, and so is not a cause.
	Passive bool `json:"-"`
	// Secrets must not appear in this message or any below it. HideCauses hides all that is below.
	Secrets    []string `json:"-"`
	HideCauses bool     `json:"-"`
}

// Of returns the finding as one about the object.
func (f Finding) Of(r Ref) Finding {
	f.Subject = r.String()
	f.Object = r
	return f
}

func (f Finding) about(subject string) Finding {
	f.Subject = subject
	return f
}

func (f Finding) advise(format string, args ...any) Finding {
	f.Advice = fmt.Sprintf(format, args...)
	return f
}

func (f Finding) withController(controller string) Finding {
	f.Controller = controller
	return f
}

func found(state State, format string, args ...any) Finding {
	return Finding{State: state, Message: fmt.Sprintf(format, args...)}
}

// Unread is something that could not be read.
func Unread(subject string, err error) Finding {
	f := found(Unknown, "%v", err).about(subject)
	switch {
	case apierrors.IsForbidden(err):
		return f.advise("ask again as someone who may read that")
	case apierrors.IsUnauthorized(err):
		return f.advise("renew the credentials")
	}
	return f.advise("ask again, or look at it with kubectl")
}

// Undiscovered is an object whose kind is not known, for the given reason, but may belong to one of the silent APIs.
func Undiscovered(subject string, silent []schema.GroupVersion, reason error) Finding {
	first := slices.MinFunc(silent, byName)
	f := found(Unknown, "%s does not say which kinds it has; among the rest: %v", first, reason).about(subject)
	return f.advise("if the kind is one of that API's, run `flyball why %s`", shellWord("apiservice/"+apiService(first).Name))
}

func byName(a, b schema.GroupVersion) int { return strings.Compare(a.String(), b.String()) }

func apiService(gv schema.GroupVersion) Ref {
	return Ref{Group: "apiregistration.k8s.io", Kind: "APIService", Name: gv.Version + "." + gv.Group}
}

// Missing is an object that is needed and does not exist.
func Missing(r Ref) Finding {
	return found(Waiting, "does not exist").Of(r).advise("create it, or name one that exists")
}

// Cycle is an object that was reached again from its own causes.
func Cycle(r Ref) Finding {
	return found(Waiting, "is also above: they wait for each other").Of(r).advise("remove one of the references that make the cycle, with %s", r.kubectl("edit"))
}
