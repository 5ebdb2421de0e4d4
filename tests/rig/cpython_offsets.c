/* Prints, as JSON, the offsets that gpumon's reader of CPython needs, from CPython's own headers.
 *
 *     gcc -I PREFIX/include/python3.X cpython_offsets.c -o offsets && ./offsets
 *
 * Add -DPy_GIL_DISABLED=1 to get the free-threaded build's offsets from the usual build's headers.
 */
#define NDEBUG 1
#include <patchlevel.h>
#if PY_MINOR_VERSION >= 11
#define Py_BUILD_CORE 1
#endif
#include <Python.h>
#include <datetime.h>
#include <frameobject.h>
#include <stddef.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#endif
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_object.h>
#endif

#define SHOW(name, value) printf(", \"%s\": %ld", name, (long)(value))
/* These fields follow the object's header, at the same distance in every version. */
#define BODY(name, type, field) SHOW(name, offsetof(type, field) - sizeof(PyObject))

static int kind_bit(void) {
    PyASCIIObject text = {0};
    unsigned int state;
    text.state.kind = 1;
    memcpy(&state, &text.state, sizeof state);
    return __builtin_ctz(state);
}

static void show_frames(void) {
    SHOW("thread_id", offsetof(PyThreadState, thread_id));
#if PY_MINOR_VERSION < 11
    SHOW("frame", offsetof(PyThreadState, frame));
    SHOW("previous", offsetof(PyFrameObject, f_back));
    SHOW("code", offsetof(PyFrameObject, f_code));
    SHOW("slots", offsetof(PyFrameObject, f_localsplus));
    BODY("generator_frame", PyGenObject, gi_frame);
    BODY("names", PyCodeObject, co_varnames);
    SHOW("instruction", offsetof(PyFrameObject, f_lasti));
#else
#if PY_MINOR_VERSION < 13
    SHOW("frame", offsetof(PyThreadState, cframe));
    SHOW("in_cframe", offsetof(_PyCFrame, current_frame));
    SHOW("code", offsetof(_PyInterpreterFrame, f_code));
    SHOW("instruction", offsetof(_PyInterpreterFrame, prev_instr));
#else
    SHOW("instruction", offsetof(_PyInterpreterFrame, instr_ptr));
    SHOW("frame", offsetof(PyThreadState, current_frame));
    SHOW("code", offsetof(_PyInterpreterFrame, f_executable));
#endif
    SHOW("threads", offsetof(PyInterpreterState, threads.head));
    SHOW("previous", offsetof(_PyInterpreterFrame, previous));
    SHOW("slots", offsetof(_PyInterpreterFrame, localsplus));
    SHOW("cleared", FRAME_CLEARED);
    BODY("generator_frame", PyGenObject, gi_iframe);
    BODY("names", PyCodeObject, co_localsplusnames);
#endif
#if PY_MINOR_VERSION < 10
    BODY("line_table", PyCodeObject, co_lnotab);
#else
    BODY("line_table", PyCodeObject, co_linetable);
#endif
    BODY("stack_size", PyCodeObject, co_stacksize);
    BODY("first_line", PyCodeObject, co_firstlineno);
    BODY("file", PyCodeObject, co_filename);
    BODY("function_code", PyFunctionObject, func_code);
    BODY("function_globals", PyFunctionObject, func_globals);
}

int main(void) {
    printf("{\"header\": %zu", sizeof(PyObject));
    SHOW("tuple_items", offsetof(PyTupleObject, ob_item));
    SHOW("closure", offsetof(PyFunctionObject, func_closure));
    SHOW("ascii_data", sizeof(PyASCIIObject));
    SHOW("compact_data", sizeof(PyCompactUnicodeObject));
    SHOW("kind_bit", kind_bit());
#if PY_MINOR_VERSION >= 11
    SHOW("cached_keys", offsetof(PyHeapTypeObject, ht_cached_keys));
    SHOW("dict_values", offsetof(PyDictValues, values));
#endif
#if PY_MINOR_VERSION == 12
    PyObject instance = {0};
    SHOW("managed_dict", (char *)_PyObject_DictOrValuesPointer(&instance) - (char *)&instance);
#elif PY_MINOR_VERSION >= 11
    SHOW("managed_dict", MANAGED_DICT_OFFSET);
#endif
    show_frames();
    BODY("OB_TYPE", PyObject, ob_type);
    BODY("OB_SIZE", PyVarObject, ob_size);
    BODY("TP_NAME", PyTypeObject, tp_name);
    BODY("TP_BASICSIZE", PyTypeObject, tp_basicsize);
    BODY("TP_FLAGS", PyTypeObject, tp_flags);
    BODY("TP_BASE", PyTypeObject, tp_base);
    BODY("TP_DICT", PyTypeObject, tp_dict);
    BODY("TP_DICTOFFSET", PyTypeObject, tp_dictoffset);
    BODY("OB_ITEM", PyListObject, ob_item);
    BODY("OB_SVAL", PyBytesObject, ob_sval);
    BODY("OB_FVAL", PyFloatObject, ob_fval);
    BODY("OB_REF", PyCellObject, ob_ref);
    BODY("TP_ITERNEXT", PyTypeObject, tp_iternext);
    BODY("TP_MRO", PyTypeObject, tp_mro);
    BODY("D_MEMBER", PyMemberDescrObject, d_member);
    BODY("DATE_AND_TIME", PyDateTime_DateTime, data);
    BODY("USED", PySetObject, used);
    BODY("MA_KEYS", PyDictObject, ma_keys);
    BODY("LENGTH", PyASCIIObject, length);
    BODY("STATE", PyASCIIObject, state);
    puts("}");
}
