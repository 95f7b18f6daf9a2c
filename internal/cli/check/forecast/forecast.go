// Package forecast describes the writes of a dry pass as changes to objects.
package forecast

import (
	"cmp"
	"slices"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
)

// Action is what would become of an object.
type Action string

// The actions. A change outside the cluster has its controller's own word.
const (
	Create Action = "create"
	Update Action = "update"
	Delete Action = "delete"
)

// Report is what a take-over would change.
type Report struct {
	// Controllers are those that made a pass; Dormant are those whose API the cluster does not serve.
	Controllers []string  `json:"controllers"`
	Dormant     []string  `json:"dormant,omitempty"`
	Changes     []Change  `json:"changes"`
	Unknown     []Unknown `json:"unknown"`
}

// Change is one write.
type Change struct {
	Controller string `json:"controller"`
	Action     Action `json:"action"`
	// Resource is empty for a change outside the cluster.
	Resource    string `json:"resource,omitempty"`
	Subresource string `json:"subresource,omitempty"`
	Namespace   string `json:"namespace,omitempty"`
	// Name ends in * where the rest is random, and is * for all objects of the resource.
	Name   string  `json:"name"`
	Fields []Field `json:"fields,omitempty"`
	// Withdraws lists the rights and ready endpoints that an update would take away.
	Withdraws []string `json:"withdraws,omitempty"`
}

// Unknown is something that a controller could not look at.
type Unknown struct {
	Controller string `json:"controller"`
	Subject    string `json:"subject"`
	Cause      string `json:"cause"`
}

// New describes the forecasts of the slice's controllers, in the order of the objects' names.
func New(slice loop.Slice, forecasts []loop.Forecast) Report {
	r := Report{Controllers: []string{}, Changes: []Change{}, Unknown: []Unknown{}}
	for _, f := range forecasts {
		r.Controllers = append(r.Controllers, f.Controller)
		moved := endpointsAfter(f.Writes)
		for _, w := range f.Writes {
			change, err := describe(w)
			if service, isSlice := serviceOf(w); isSlice {
				change.Withdraws = slices.DeleteFunc(change.Withdraws, moved[service].Has)
			}
			if err != nil {
				r.Unknown = append(r.Unknown, Unknown{f.Controller, change.Object(), "cannot tell which fields would change: " + err.Error()})
			}
			r.Changes = append(r.Changes, change)
		}
		for subject, cause := range f.Unknown {
			r.Unknown = append(r.Unknown, Unknown{f.Controller, subject, cause})
		}
	}
	for _, c := range slice.Controllers {
		if !slices.Contains(r.Controllers, c.Name) {
			r.Dormant = append(r.Dormant, c.Name)
		}
	}
	slices.SortStableFunc(r.Changes, func(a, b Change) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Name, b.Name))
	})
	slices.SortFunc(r.Unknown, func(a, b Unknown) int {
		return cmp.Or(cmp.Compare(a.Controller, b.Controller), cmp.Compare(a.Subject, b.Subject))
	})
	return r
}

// Count returns how many changes have the action.
func (r Report) Count(action Action) int {
	n := 0
	for _, c := range r.Changes {
		if c.Action == action {
			n++
		}
	}
	return n
}

// Withdrawals returns how many updates take away rights or ready endpoints.
func (r Report) Withdrawals() int {
	n := 0
	for _, c := range r.Changes {
		if len(c.Withdraws) > 0 {
			n++
		}
	}
	return n
}

// Object names what would change, such as "pods shop/web-*".
func (c Change) Object() string {
	name := loop.Key{Namespace: c.Namespace, Name: c.Name}.String()
	if c.Resource == "" {
		return name
	}
	if c.Subresource != "" {
		return c.Resource + "/" + c.Subresource + " " + name
	}
	return c.Resource + " " + name
}

func describe(w client.Write) (Change, error) {
	c := Change{Controller: w.Controller, Action: Action(w.Verb), Resource: w.Resource.String(), Subresource: w.Subresource, Namespace: w.Namespace, Name: w.Name}
	switch {
	case c.Resource == "" || c.Action == Delete:
	case w.Verb == "deletecollection":
		c.Action = Delete
		c.Name = "*"
	case c.Action == Create:
		if prefix := w.New.GetGenerateName(); prefix != "" {
			c.Name = prefix + "*"
		}
	case w.Verb == "apply" && w.Old == nil:
		c.Action = Create
	default:
		c.Action = Update
		var err error
		c.Fields, c.Withdraws, err = compare(w)
		if w.Resource.GroupResource() == kind.Secret.Source().GroupResource() {
			// Annotations too can hold a copy of the data.
			for i, f := range c.Fields {
				c.Fields[i] = Field{Path: f.Path, Hidden: true}
			}
		}
		return c, err
	}
	return c, nil
}
