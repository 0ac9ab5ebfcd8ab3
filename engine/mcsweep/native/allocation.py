"""Cheaper arrays. Numba's cost a call of malloc and of free each, and an atomic operation for each new name.

A replicate's arrays never leave its thread, so plain counts will do. Each thread keeps the small blocks that it frees,
in a list for each power of two, and uses them again. They are Numba's own blocks, which code with no pools may still
free, and only such code may free them on another thread.
"""

import ctypes

import llvmlite.binding as llvm
from numba.core.runtime import _nrt_python

# A block's header is {references, destructor, a spare word, data, size, allocator}. The spare word points at the head
# of its list, and the size at the next in that list.
SOURCE = """
@mcsweep_pool_key = external global i8
declare ptr @PyThread_tss_get(ptr)
declare i32 @PyThread_tss_set(ptr, ptr)
declare ptr @PyMem_RawCalloc(i64, i64)
declare ptr @mcsweep_new_block(i64, i32)
declare void @NRT_MemInfo_call_dtor(ptr)
declare i64 @llvm.ctlz.i64(i64, i1)

define internal ptr @new_block(i64 %size, i64 %number) noinline cold {
start:
  %is_small = icmp ult i64 %size, 65536
  br i1 %is_small, label %small, label %large
large:
  %own = call ptr @mcsweep_new_block(i64 %size, i32 64)
  ret ptr %own
small:
  %known = call ptr @PyThread_tss_get(ptr @mcsweep_pool_key)
  %is_first = icmp eq ptr %known, null
  br i1 %is_first, label %make, label %fresh
make:
  %made = call ptr @PyMem_RawCalloc(i64 65, i64 8)
  call i32 @PyThread_tss_set(ptr @mcsweep_pool_key, ptr %made)
  br label %fresh
fresh:
  %lists = phi ptr [%known, %small], [%made, %make]
  %room = shl i64 1, %number
  %block = call ptr @mcsweep_new_block(i64 %room, i32 64)
  %failed = icmp eq ptr %block, null
  br i1 %failed, label %done, label %mark
mark:
  %head = getelementptr ptr, ptr %lists, i64 %number
  %spare = getelementptr ptr, ptr %block, i64 2
  store ptr %head, ptr %spare
  br label %done
done:
  ret ptr %block
}

define ptr @NRT_MemInfo_alloc_aligned(i64 %size, i32 %alignment) {
start:
  %at_least = or i64 %size, 63
  %zeros = call i64 @llvm.ctlz.i64(i64 %at_least, i1 true)
  %number = sub i64 64, %zeros
  %lists = call ptr @PyThread_tss_get(ptr @mcsweep_pool_key)
  %is_first = icmp eq ptr %lists, null
  br i1 %is_first, label %fresh, label %look
look:
  %head = getelementptr ptr, ptr %lists, i64 %number
  %kept = load ptr, ptr %head
  %is_empty = icmp eq ptr %kept, null
  br i1 %is_empty, label %fresh, label %again
again:
  %link = getelementptr ptr, ptr %kept, i64 4
  %next = load ptr, ptr %link
  store ptr %next, ptr %head
  store i64 %size, ptr %link
  store i64 1, ptr %kept
  ret ptr %kept
fresh:
  %block = call ptr @new_block(i64 %size, i64 %number)
  ret ptr %block
}

define void @NRT_incref(ptr %block) {
  %is_owned = icmp ne ptr %block, null
  br i1 %is_owned, label %count, label %done
count:
  %old = load i64, ptr %block
  %new = add i64 %old, 1
  store i64 %new, ptr %block
  br label %done
done:
  ret void
}

define void @NRT_decref(ptr %block) {
  %is_owned = icmp ne ptr %block, null
  br i1 %is_owned, label %count, label %done
count:
  %old = load i64, ptr %block
  %new = sub i64 %old, 1
  store i64 %new, ptr %block
  %is_last = icmp eq i64 %new, 0
  br i1 %is_last, label %last, label %done
last:
  %at_destructor = getelementptr i64, ptr %block, i64 1
  %destructor = load i64, ptr %at_destructor
  %spare = getelementptr i64, ptr %block, i64 2
  %head = load ptr, ptr %spare
  %is_plain = icmp eq i64 %destructor, 0
  %is_marked = icmp ne ptr %head, null
  %is_ours = and i1 %is_plain, %is_marked
  br i1 %is_ours, label %keep, label %free
keep:
  %next = load ptr, ptr %head
  %link = getelementptr ptr, ptr %block, i64 4
  store ptr %next, ptr %link
  store ptr %block, ptr %head
  br label %done
free:
  call void @NRT_MemInfo_call_dtor(ptr %block)
  br label %done
done:
  ret void
}
"""
REPLACED = ("NRT_MemInfo_alloc_aligned", "NRT_incref", "NRT_decref")

_key = ctypes.create_string_buffer(64)
ctypes.pythonapi.PyThread_tss_create(_key)
llvm.add_symbol("mcsweep_pool_key", ctypes.addressof(_key))
llvm.add_symbol("mcsweep_new_block", _nrt_python.c_helpers["MemInfo_alloc_aligned"])
for _name in ("PyThread_tss_get", "PyThread_tss_set", "PyMem_RawCalloc"):
    llvm.add_symbol(_name, ctypes.cast(getattr(ctypes.pythonapi, _name), ctypes.c_void_p).value)


def use_pools(module: llvm.ModuleRef, builder: llvm.PassBuilder) -> None:
    """In an optimised module, where Numba has already pruned the counts that it can."""
    if any(function.name in REPLACED for function in module.functions):
        ours = llvm.parse_assembly(SOURCE)
        ours.triple, ours.data_layout = module.triple, module.data_layout
        module.link_in(ours)
        for name in REPLACED:
            module.get_function(name).linkage = "internal"
            module.get_function(name).add_function_attribute("alwaysinline")
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.run(module, builder)
