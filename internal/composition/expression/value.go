package expression

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"reflect"
	"sync"
	"time"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"k8s.io/kube-openapi/pkg/validation/strfmt"

	"github.com/flyball-io/flyball/internal/composition/openapi"
)

// Value is the value of a variable or an expression.
type Value = ref.Val

// Unknown stands, in an object, for something that only a cluster can know. An expression that reads it is pending.
type Unknown string

var errUnknown = errors.New("only a cluster can know this")

// ValueOf presents decoded JSON as its schema types it. Parts are converted only when they are read.
func ValueOf(value any, s *openapi.Schema) Value {
	return adapter{s, new(sync.Map)}.NativeToValue(value)
}

type adapter struct {
	schema *openapi.Schema
	// converted maps the identity of a large part to its Value. Reading a field costs one unit, so a loop
	// must not convert the same part again and again.
	converted *sync.Map
}

// identity tells maps and strings apart without reading them.
type identity struct {
	address uintptr
	size    int
	schema  *openapi.Schema
}

// Objects and formatted strings are large from these sizes on.
const largeObject, largeString = 16, 64

// once converts a map or a string, or returns what that gave before.
func (a adapter) once(part any, convert func() ref.Val) ref.Val {
	v := reflect.ValueOf(part)
	id := identity{v.Pointer(), v.Len(), a.schema}
	known, ok := a.converted.Load(id)
	if !ok {
		// The part is stored too, so that nothing else can get its address.
		known, _ = a.converted.LoadOrStore(id, conversion{part, convert()})
	}
	return known.(conversion).to
}

type conversion struct {
	from any
	to   ref.Val
}

func (a adapter) NativeToValue(value any) ref.Val {
	switch value := value.(type) {
	case Unknown:
		return types.WrapErr(errUnknown)
	case map[string]any:
		if a.schema.Is() != openapi.Object {
			values, _ := a.schema.At("")
			return types.NewStringInterfaceMap(adapter{values, a.converted}, value)
		}
		if len(value) >= largeObject {
			return a.once(value, func() ref.Val { return a.object(value) })
		}
		return a.object(value)
	case []any:
		return types.NewDynamicList(adapter{a.schema.Item(), a.converted}, value)
	case int64:
		if a.schema.Is() == openapi.Number {
			return types.Double(value)
		}
	case string:
		format := a.schema.Is()
		if len(value) >= largeString && format != openapi.String && format != openapi.Any {
			return a.once(value, func() ref.Val { return formatted(value, format) })
		}
		return formatted(value, format)
	}
	return types.DefaultTypeAdapter.NativeToValue(value)
}

func formatted(text string, format openapi.Type) (value ref.Val) {
	var err error
	switch format {
	case openapi.Bytes:
		var decoded []byte
		decoded, err = base64.StdEncoding.DecodeString(text)
		value = types.Bytes(decoded)
	case openapi.Date:
		var t time.Time
		t, err = time.Parse(time.DateOnly, text)
		value = types.Timestamp{Time: t}
	case openapi.Timestamp:
		var t strfmt.DateTime
		t, err = strfmt.ParseDateTime(text)
		value = types.Timestamp{Time: time.Time(t)}
	case openapi.Duration:
		var d time.Duration
		d, err = strfmt.ParseDuration(text)
		value = types.Duration{Duration: d}
	default:
		return types.String(text)
	}
	if err != nil {
		return types.NewErr("a field does not hold a valid %s", format)
	}
	return value
}

// typed is an object's field with its schema. CEL's map gives its adapter a value without the key, so the value carries the schema.
type typed struct {
	value  any
	schema *openapi.Schema
}

type typedAdapter struct{ converted *sync.Map }

func (a typedAdapter) NativeToValue(value any) ref.Val {
	if t, ok := value.(typed); ok {
		return adapter{t.schema, a.converted}.NativeToValue(t.value)
	}
	return types.DefaultTypeAdapter.NativeToValue(value)
}

// object is a map whose keys may be asked for in their escaped form, and in which null counts as absent.
type object struct{ traits.Mapper }

func (a adapter) object(fields map[string]any) object {
	present := make(map[string]any, len(fields))
	for key, value := range fields {
		if value != nil {
			present[key] = typed{value, a.schema.Fields[key]}
		}
	}
	return object{types.NewStringInterfaceMap(typedAdapter{a.converted}, present)}
}

func (o object) Find(key ref.Val) (ref.Val, bool) {
	value, found := o.Mapper.Find(key)
	if name, ok := key.(types.String); ok && !found {
		return o.Mapper.Find(types.String(unescape(string(name))))
	}
	return value, found
}

// MaxValueSize is the limit on what one expression may give, in bytes. It is well past what an API server stores.
const MaxValueSize = 8 << 20

var errTooLarge = fmt.Errorf("the value is larger than the limit of %d MiB", MaxValueSize>>20)

// writer turns values into decoded JSON.
type writer struct{ size int }

func (w *writer) write(value ref.Val, s *openapi.Schema) (any, error) {
	w.size += 8
	if w.size > MaxValueSize {
		return nil, errTooLarge
	}
	switch value := value.(type) {
	case *types.Err:
		return nil, value
	case types.Null:
		return nil, nil
	case types.Bool:
		return bool(value), nil
	case types.Int:
		return int64(value), nil
	case types.Uint:
		if value > math.MaxInt64 {
			return nil, errors.New("the number is too large for an integer field")
		}
		return int64(value), nil
	case types.Double:
		if math.IsNaN(float64(value)) || math.IsInf(float64(value), 0) {
			return nil, errors.New("the number is not finite")
		}
		return float64(value), nil
	case types.String:
		return w.text(string(value))
	case types.Bytes:
		return w.text(base64.StdEncoding.EncodeToString(value))
	case types.Timestamp:
		if s.Is() == openapi.Date {
			return value.UTC().Format(time.DateOnly), nil
		}
		return value.UTC().Format(time.RFC3339), nil
	case types.Duration:
		return value.String(), nil
	case *types.Optional:
		if !value.HasValue() {
			return nil, nil
		}
		return w.write(value.GetValue(), s)
	case traits.Lister:
		return w.list(value, s)
	case traits.Mapper:
		return w.entries(value, s)
	case omitted:
		return nil, errMisplacedOmit
	}
	return nil, fmt.Errorf("a value of type %s cannot be written; convert it first", value.Type().TypeName())
}

func (w *writer) text(s string) (any, error) {
	w.size += len(s)
	if w.size > MaxValueSize {
		return nil, errTooLarge
	}
	return s, nil
}

func (w *writer) list(list traits.Lister, s *openapi.Schema) (any, error) {
	items := []any{}
	for it := list.Iterator(); it.HasNext() == types.True; {
		if item := it.Next(); !IsOmitted(item) {
			written, err := w.write(item, s.Item())
			if err != nil {
				return nil, err
			}
			items = append(items, written)
		}
	}
	return items, nil
}

func (w *writer) entries(m traits.Mapper, s *openapi.Schema) (any, error) {
	entries := map[string]any{}
	// In order, so that of several faults it is always the same one that is named.
	for it := (ordered{m}).Iterator(); it.HasNext() == types.True; {
		key, ok := it.Next().(types.String)
		if !ok {
			return nil, errors.New("the keys of a map must be strings")
		}
		if value := m.Get(key); !IsOmitted(value) {
			field, _ := s.At(string(key))
			written, err := w.write(value, field)
			if err != nil {
				return nil, err
			}
			entries[string(key)] = written
			w.size += len(key)
		}
	}
	return entries, nil
}

// Items returns the items of a list, unless it has more than most.
func Items(value Value, most int) (items []Value, size int, err error) {
	list, ok := value.(traits.Lister)
	if !ok {
		return nil, 0, fmt.Errorf("it gives %s, not a list", value.Type().TypeName())
	}
	size = int(list.Size().(types.Int))
	for it := list.Iterator(); size <= most && it.HasNext() == types.True; {
		items = append(items, it.Next())
	}
	return items, size, nil
}

// Truth reads the result of a condition. An empty optional is false.
func Truth(value Value) (bool, error) {
	if optional, ok := value.(*types.Optional); ok {
		if !optional.HasValue() {
			return false, nil
		}
		value = optional.GetValue()
	}
	truth, ok := value.(types.Bool)
	if !ok {
		return false, fmt.Errorf("it gives %s, not a boolean", value.Type().TypeName())
	}
	return bool(truth), nil
}
