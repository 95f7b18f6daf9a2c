package get

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
)

// item is one object of one member.
type item struct {
	member string
	// target is the index of the one that it answers.
	target            int
	kind              schema.GroupKind
	namespaced, mixed bool
	event             watch.EventType
	object            *unstructured.Unstructured
	columns           []metav1.TableColumnDefinition
	cells             []any
}

// plainColumns are for a server that makes no tables.
var plainColumns = []metav1.TableColumnDefinition{{Name: "Name", Type: "string", Format: "name"}, {Name: "Age", Type: "string"}}

// decode returns the items of a table, a list or a single object, and notes its version.
func (s *source) decode(body map[string]any) (items []item, _ error) {
	whole := &unstructured.Unstructured{Object: body}
	s.version = whole.GetResourceVersion()
	add := func(object *unstructured.Unstructured, columns []metav1.TableColumnDefinition, cells []any) {
		items = append(items, item{
			member: s.member, target: s.target, kind: s.mapping.GroupVersionKind.GroupKind(), namespaced: s.namespaced(), mixed: s.mixed,
			event: watch.Added, object: object, columns: columns, cells: cells,
		})
	}
	addPlain := func(object *unstructured.Unstructured) {
		add(object, plainColumns, []any{object.GetName(), duration.HumanDuration(time.Since(object.GetCreationTimestamp().Time))})
	}
	switch {
	case whole.GroupVersionKind() == metav1.SchemeGroupVersion.WithKind("Table"):
		var table metav1.Table
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(body, &table); err != nil {
			return nil, err
		}
		if len(table.ColumnDefinitions) > 0 {
			s.columns = table.ColumnDefinitions
		}
		for _, row := range table.Rows {
			object := &unstructured.Unstructured{}
			if len(row.Object.Raw) > 0 {
				if err := json.Unmarshal(row.Object.Raw, &object.Object); err != nil {
					return nil, err
				}
			}
			add(object, s.columns, row.Cells)
		}
	case whole.GetName() == "":
		list, err := whole.ToList()
		if err != nil {
			return nil, err
		}
		for i := range list.Items {
			// The items of a built-in kind's list lack this.
			list.Items[i].SetGroupVersionKind(s.mapping.GroupVersionKind)
			addPlain(&list.Items[i])
		}
	default:
		addPlain(whole)
	}
	return items, nil
}
