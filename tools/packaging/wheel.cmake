# What a wheel holds beside the Python package: the programs in shears/bin, and in shears/lib the
# library and the stubs of shears_load_late.
set_target_properties(shears shears-serve PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS shears shears-serve DESTINATION shears/bin)

# A wheel cannot hold links, so the library has only one name.
set_property(TARGET shears_support PROPERTY VERSION)
set_property(TARGET shears_support PROPERTY SOVERSION)
set_target_properties(shears_support PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS shears_support DESTINATION shears/lib)
