image_dep = declare_dependency()
