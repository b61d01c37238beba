# Runs inside a linked ggml. Swaps the sources of its backends for the deps stage's object files.
# The targets stay real, so the project links, renames and installs them in its own way.

function(gpuwheel_use_prebuilt_objects)
    file(GLOB folders "$ENV{GPUWHEEL_MOUNT_DEPS}/*")
    foreach(folder IN LISTS folders)
        cmake_path(GET folder FILENAME backend)
        file(GLOB objects "${folder}/*")
        set_target_properties(${backend} PROPERTIES SOURCES "${objects}" LINKER_LANGUAGE CXX)
        # Such as the Vulkan shader generator, whose output nothing needs now.
        get_target_property(home ${backend} SOURCE_DIR)
        gpuwheel_targets(neighbours "${home}")
        foreach(target IN LISTS neighbours)
            get_target_property(type ${target} TYPE)
            if(type STREQUAL "UTILITY")
                set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL TRUE)
            endif()
        endforeach()
    endforeach()
endfunction()

cmake_language(DEFER CALL gpuwheel_use_prebuilt_objects)
