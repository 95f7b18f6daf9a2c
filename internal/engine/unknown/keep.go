package unknown

import (
	"encoding/json"
	"reflect"
)

// Keep notes, in what was decoded from the JSON, the fields that decoding passed over. decoded is a pointer.
func Keep(data []byte, decoded any) error {
	document, err := parse(data)
	if err == nil {
		keep(reflect.ValueOf(decoded), document, "")
	}
	return err
}

// keep returns the value's unknown fields, except those that it has put into the note of an object or a template.
func keep(v reflect.Value, document any, mergeKey string) *rest {
	v = reflect.Indirect(v)
	switch document := document.(type) {
	case map[string]any:
		if v.Kind() == reflect.Struct {
			return keepStruct(v, document)
		}
		if v.Kind() == reflect.Map {
			return keepMap(v, document)
		}
	case []any:
		if v.Kind() == reflect.Slice && v.Len() == len(document) {
			return keepList(v, document, mergeKey)
		}
	}
	return nil
}

func keepStruct(v reflect.Value, document map[string]any) *rest {
	s := shapeOf(v.Type())
	if s == nil {
		return nil
	}
	var r *rest
	for name, value := range document {
		if f, known := s[name]; known {
			r = r.with(name, keep(v.FieldByIndex(f.index), value, f.mergeKey))
			continue
		}
		if value == nil {
			continue
		}
		r = r.orNew()
		r.Fields[name], _ = json.Marshal(value) // It was read from JSON.
	}
	if meta := s.metadata(v); meta != nil && r != nil {
		setNote(meta, note{Link: meta.GetSelfLink(), Rest: r})
		return nil
	}
	return r
}

func keepMap(v reflect.Value, document map[string]any) (r *rest) {
	for key, value := range v.Seq2() {
		r = r.with(key.String(), keep(value, document[key.String()], ""))
	}
	return r
}

func keepList(v reflect.Value, document []any, mergeKey string) *rest {
	rests := map[int]*rest{}
	for i, value := range document {
		if r := keep(v.Index(i), value, ""); r != nil {
			rests[i] = r
		}
	}
	if len(rests) == 0 {
		return nil
	}
	items := make([]item, len(document))
	for i, value := range document {
		items[i] = identify(v.Index(i), value, mergeKey)
		items[i].Rest = rests[i]
	}
	return &rest{Items: items}
}

func (r *rest) orNew() *rest {
	if r == nil {
		return &rest{Fields: map[string]json.RawMessage{}, Within: map[string]*rest{}}
	}
	return r
}

// with adds the rest of a known field, if it has any.
func (r *rest) with(name string, inner *rest) *rest {
	if inner != nil {
		r = r.orNew()
		r.Within[name] = inner
	}
	return r
}
