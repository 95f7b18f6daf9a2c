// Package manifest makes the objects that deploy slices, and prints them.
package manifest

import (
	"fmt"
	"io"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flyball-io/flyball/internal/engine/document"
	"github.com/flyball-io/flyball/internal/engine/kind"
)

// Write prints the objects as YAML documents. An object that several slices share is printed once.
func Write(w io.Writer, objects []kind.Object) error {
	printed := map[[3]string]bool{}
	for _, obj := range objects {
		id := [3]string{obj.GetObjectKind().GroupVersionKind().Kind, obj.GetNamespace(), obj.GetName()}
		if printed[id] {
			continue
		}
		printed[id] = true
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
		if err != nil {
			return err
		}
		delete(content, "status")
		text, err := document.Marshal(content)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(w, "---\n%s", text); err != nil {
			return err
		}
	}
	return nil
}
