package pickle

// global returns the one Global with this name, and notes its use.
func (d *Decoder) global(module, name string) Value {
	module, name = shortened(module), shortened(name)
	if !d.check(d.budget.Step(int64(4 + (len(module)+len(name))/32))) {
		return nil
	}
	global := d.globals[Global{Module: module, Name: name}]
	if global == nil {
		if d.globals == nil {
			d.globals, d.useOf = map[Global]*Global{}, map[*Global]*Use{}
		}
		// Priced far above its size, since callers copy and list every name.
		if !d.pay(4096) {
			return nil
		}
		global = &Global{Module: module, Name: name}
		use := &Use{Module: module, Name: name, Offset: d.start}
		d.globals[*global], d.useOf[global] = global, use
		d.uses = append(d.uses, use)
	}
	d.useOf[global].Loads++
	return global
}

func shortened(name string) string {
	if len(name) > maxInline {
		return name[:maxInline] + "..."
	}
	return name
}

func spelled(v Value) string {
	switch v := v.(type) {
	case string:
		return v
	case OldString:
		return string(v)
	}
	return Computed
}

// arguments pops the arguments of a call. If they are themselves the result of
// a call, that result is recorded as the only one.
func (d *Decoder) arguments() []Value {
	switch args := d.pop().(type) {
	case *Tuple:
		return *args
	case *Object:
		return d.keep([]Value{args})
	default:
		d.doubtful("the arguments of a call are not a tuple", args)
		return d.keep([]Value{args})
	}
}

func (d *Decoder) call(callee Value, args []Value) *Object {
	object := &Object{Callee: callee, Args: args, Offset: d.start}
	if global, ok := callee.(*Global); ok && d.err == nil {
		use := d.useOf[global]
		use.Calls = extend(d, use.Calls, wordCost, object)
	}
	d.pushNew(object, objectCost)
	return object
}

func (d *Decoder) callWithKeywords() {
	top := d.pop()
	keywords, ok := top.(*Dict)
	if !ok {
		d.doubtful("the keyword arguments of a call are not a dict", top)
	}
	args := d.arguments()
	d.additionsOf(d.call(d.pop(), args)).keywords = keywords
}
